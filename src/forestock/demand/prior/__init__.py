"""The prior: a small network that has learned from simulated shops how sales behave, and ships with the package."""
