"""Every model that forecasts, behind the one contract in `base.py`."""
