"""The tasks and the evidence of the probes, which `checks/probes/` judges."""
