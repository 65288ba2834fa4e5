"""Scores, their intervals, and the types of a run's results."""
