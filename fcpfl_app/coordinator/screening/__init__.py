"""The coordinator's side of screening."""
