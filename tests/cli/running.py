import subprocess
import sys
from pathlib import Path

FCPFL = str(Path(sys.executable).with_name("fcpfl"))


def fcpfl(*arguments, **options):
    command = [FCPFL, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, **options)


def flags(keys):
    return [part for key, value in keys.items() for part in ("--set", f"{key}={value}")]
