"""Puts Python's wall clock off by the seconds in a file. A namespace cannot do that."""

import datetime
import os
import time
from pathlib import Path

_true_time = time.time


def _wrong_time():
    return _true_time() + float(Path(os.environ["CLOCK_ERROR_FILE"]).read_text())


class _WrongDatetime(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(_wrong_time(), tz)


time.time, datetime.datetime = _wrong_time, _WrongDatetime
