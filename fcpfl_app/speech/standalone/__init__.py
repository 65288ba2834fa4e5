"""Recognisers that run without fcpfl."""
