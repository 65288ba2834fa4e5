"""Error counts and their intervals."""
