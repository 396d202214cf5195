"""Times whole `tminus run` processes against each database's own loader."""
