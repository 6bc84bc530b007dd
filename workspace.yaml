load_from:
  - python_module:
      module_name: retcal_assets.definitions
      location_name: retcal
