"""Recogniser families and decoders. No other package imports transformers."""
