"""The coordinator's side of speech recognition."""
