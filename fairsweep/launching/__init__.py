"""A launch's loop, its schedule, and the forecast of its time."""
