"""`cassim-plus`: CasSIM's simulation, joined by timing, point-in-time evidence and calibrated uncertainty."""
