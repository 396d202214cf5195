"""What tminus tells the world outside."""
