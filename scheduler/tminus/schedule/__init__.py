"""When handlers run, and for which date."""
