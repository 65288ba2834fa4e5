"""Scripts that help to repeat the published figures. They are not installed."""
