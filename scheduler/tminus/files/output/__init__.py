"""Writing files, and delivering them."""
