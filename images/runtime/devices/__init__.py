"""Chooses the backend and the device, from the mode, the user's settings and the driver's cards."""
