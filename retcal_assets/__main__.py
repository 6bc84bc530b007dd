from retcal_assets.cli import main

main()
