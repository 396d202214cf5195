"""Queries as a step's input."""
