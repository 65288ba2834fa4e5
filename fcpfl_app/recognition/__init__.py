"""Speech recognition on one machine: methods, training, adaptation and the exported model."""
