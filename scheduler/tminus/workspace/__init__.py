"""Finding plugins, and making a new workspace."""
