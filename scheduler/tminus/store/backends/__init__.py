"""What differs between SQLite, PostgreSQL and MySQL in connecting, locking and failing."""
