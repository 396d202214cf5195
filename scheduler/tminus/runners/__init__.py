"""Carries out runs, in this process or in a child."""
