"""Manifests, audio, text, splits and the demo corpus."""
