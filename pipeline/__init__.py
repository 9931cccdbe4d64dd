"""The stages, as plain functions on polars frames. No Dagster."""
