"""Federated speech recognition for pathological speech.

The public surface is the `fcpfl` command, the config keys and the stored formats.
Every module in this package is internal.
"""

__version__ = "0.1.0"
