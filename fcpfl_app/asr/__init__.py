"""The recogniser: backbone, training, fusion and the exported model."""
