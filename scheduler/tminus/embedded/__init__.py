"""tminus inside a user's program."""
