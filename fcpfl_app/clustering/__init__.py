"""Fuzzy c-means, feature selection and the router, fitted from sums alone."""
