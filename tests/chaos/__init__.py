"""Loads a day under seeded faults, and compares the result with that of an undisturbed run."""
