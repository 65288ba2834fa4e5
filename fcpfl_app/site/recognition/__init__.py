"""A site's side of speech recognition."""
