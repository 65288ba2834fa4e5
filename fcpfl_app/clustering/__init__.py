"""Fuzzy c-means, feature selection and the router."""
