"""Forecast how a message will spread."""
