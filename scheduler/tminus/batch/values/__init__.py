"""Values and items: their types, and exact ways between text, Arrow and Python."""
