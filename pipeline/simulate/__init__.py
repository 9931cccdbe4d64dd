"""The built-in simulated data."""
