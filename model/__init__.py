"""Arrays in, arrays out: the forecasters and what they are built from. No Dagster, no polars."""
