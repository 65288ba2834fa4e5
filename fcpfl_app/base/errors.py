"""The two failures that users see as one message, with no traceback."""

NO_GPU = 'device is "cuda", but PyTorch finds no GPU. Set device to auto or cpu.'


class InputError(Exception):
    """The user's files or settings are at fault. Exit status 2."""


class RunError(Exception):
    """The run itself failed. Exit status 1."""


def is_out_of_memory(error: Exception) -> bool:
    """By name and text, since torch may not be loaded and has no class for it on a CPU."""
    named = isinstance(error, MemoryError) or "OutOfMemory" in type(error).__name__
    signs = ("can't allocate memory", "out of memory", "_STATUS_ALLOC_FAILED")
    return named or any(sign in str(error) for sign in signs)
