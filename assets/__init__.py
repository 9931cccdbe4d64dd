"""All of Dagster: thin assets, checks, resources, schedule and sensors."""
