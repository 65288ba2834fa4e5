"""Errors, files, the cache and seeds: what every other package needs."""
