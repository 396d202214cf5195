"""Fetching files, and reading them."""
