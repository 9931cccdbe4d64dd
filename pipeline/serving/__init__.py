"""Choosing the version to serve, and forecasting live messages with it."""
