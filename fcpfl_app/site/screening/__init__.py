"""A site's side of screening."""
