# Dagster's own commands read this when they are run from this folder without DAGSTER_HOME.
telemetry:
  enabled: false
