"""Matches a date's statement against the ledger, and keeps what does not match."""
