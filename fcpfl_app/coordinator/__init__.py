"""The coordinator's side of the trust boundary."""
