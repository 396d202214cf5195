"""The order of steps: sequences, routes, deciders and splits."""
