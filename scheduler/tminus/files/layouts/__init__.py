"""Layouts: how a file of each format is read."""
