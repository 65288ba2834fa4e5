"""The two failures that users see as one message, with no traceback."""

NO_GPU = 'device is "cuda", but PyTorch finds no GPU. Set device to auto or cpu.'


class InputError(Exception):
    """The user's files or settings are at fault. Exit status 2."""


class RunError(Exception):
    """The run itself failed. Exit status 1."""
