"""Flower's SuperNode command, with its connection failures reworded as a cause and a cure."""

import logging
import sys
from importlib.metadata import entry_points

_NOT_CONNECTED, _RETRYING = "Exit Code: 305", "Connection attempt failed, retrying"
_RECONNECTED = "Connection successful after"
# By a word in Flower's message, which is all that it offers. The first that matches applies.
_REFUSALS = {
    "failed to activate": (
        "The coordinator at {address} refused this node, so have them register its node.pub, or "
        "wait a minute if this node has just stopped or is running elsewhere."
    ),
    "certificate": (
        "The certificate at {address} does not match ca.crt or that address, so check superlink "
        "in site.toml, and ask the coordinator for their current ca.crt."
    ),
}
_OTHER_FAILURE = (
    "The coordinator at {address} cannot be reached ({detail}), so check superlink in site.toml "
    "and any proxy, and ask them whether their gateway and SuperLink are running."
)
_NO_ANSWER = (
    "The coordinator at {address} does not answer, and this node keeps trying, so if that lasts, "
    "check superlink in site.toml and ask them whether their gateway and SuperLink are running."
)


class PlainFailures(logging.Filter):
    """Rewords the SuperNode's last message, and the first retry after a connection is lost."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self._address, self._retrying = address, False

    def filter(self, record: logging.LogRecord) -> bool:
        said, sentence = record.getMessage(), None
        if said.startswith(_NOT_CONNECTED):
            known = (text for word, text in _REFUSALS.items() if word in said.lower())
            sentence = next(known, _OTHER_FAILURE)
        elif said.startswith(_RETRYING) and not self._retrying:
            sentence, self._retrying = _NO_ANSWER, True
        elif said.startswith(_RECONNECTED):
            self._retrying = False
        if sentence:
            detail = "".join(said.splitlines()[2:3])  # after the code and Flower's own heading
            record.msg, record.args = sentence.format(address=self._address, detail=detail), ()
        return True


def main() -> None:
    address = sys.argv[sys.argv.index("--superlink") + 1]
    logging.getLogger("flwr").addFilter(PlainFailures(address))
    entry_points(group="console_scripts")["flower-supernode"].load()()


if __name__ == "__main__":
    main()
