"""The eleven features by which utterances are clustered."""
