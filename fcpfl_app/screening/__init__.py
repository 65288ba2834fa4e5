"""Diagnosis from a recording: features, trees, the MLP, tuning and the exported model."""
