"""The figures and the two pages: a run's `report.html` and a forecast's `forecast.html`."""
