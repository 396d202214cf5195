"""Files that come in a zip, a gzip or PGP."""
