"""The `fcpfl` entry point without a new process, for commands that start none of their own."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess

import pytest

from fcpfl_app.cli.main import main


def fcpfl(*arguments):
    out, err, command = io.StringIO(), io.StringIO(), ["fcpfl", *map(str, arguments)]
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
        patch.setattr(sys, "argv", command)
        patch.setattr(sys, "excepthook", sys.excepthook)  # typer replaces it
        with pytest.raises(SystemExit) as stopped:
            main()
    return CompletedProcess(command, stopped.value.code, out.getvalue(), err.getvalue())
