"""Adapting a recogniser to one patient, from a few recordings."""
