"""Timings beside baselines, on simulated data."""
