"""Running stages: which there are, what each depends on, and where its tables are kept."""
