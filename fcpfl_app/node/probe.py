"""One try at the connection, made as a node would make it. The result is printed as JSON."""

import sys
from contextlib import suppress
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.node.faults import Fault
from fcpfl_app.node.fleet import Fleet
from fcpfl_app.node.status import Connection
from fcpfl_app.site.policy import AUTHORITY, NODE_KEY, POLICY, read_policy


def probe(folder: Path) -> Connection:
    try:
        fleet = Fleet(read_policy(folder / POLICY).superlink, folder / AUTHORITY, folder / NODE_KEY)
    except InputError as error:
        return Connection(problem=str(error))
    try:
        fleet.beat()
    except Fault as fault:
        return Connection(problem=str(fault), cause=fault.cause, clock_error=fleet.clock_error)
    with suppress(Fault):  # the SuperLink then notices by itself
        fleet.leave()
    return Connection(clock_error=fleet.clock_error)


if __name__ == "__main__":
    print(probe(Path(sys.argv[1])).model_dump_json())
