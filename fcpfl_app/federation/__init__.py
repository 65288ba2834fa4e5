"""The coordinator: messages, the strategy, checkpoints and the study that drives them."""
