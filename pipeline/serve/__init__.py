"""Trained versions: storing and choosing them, and forecasting live messages with one."""
