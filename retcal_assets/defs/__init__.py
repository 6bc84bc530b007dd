"""The Dagster side: assets, automation, and the launching of runs. Importing this package loads no Dagster."""
