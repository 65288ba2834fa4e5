"""A site's rows for one request: those that it may use, whichever the task."""

from functools import cached_property
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.corpus.summary import amount, fingerprint
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.protocol.messages import POOLED, Request, Split
from fcpfl_app.site.node import Node


class SiteRows:
    split_names: tuple[Split, ...] = ("train", "test")

    def __init__(self, node: Node, request: Request, checked: CheckedRows) -> None:
        """`checked` can hold other simulated sites' rows too."""
        self._site = request.site
        self.own = checked.part(lambda row: row.site != SERVER and self._site in (row.site, POOLED))
        at_sites = (u for u in checked.usable if u.row.site != SERVER)
        small = node.minimum.too_small(at_sites, lambda row: (row.site, row.split))
        self.withheld = [name for name in self.split_names if (self._site, name) in small]
        self.used = [u for u in self.own.usable if (u.row.site, u.row.split) not in small]
        # All the training speech that this node knows of. A hospital knows only its own.
        self.trained = [
            u
            for u in checked.usable
            if u.row.split == "train" and (u.row.site, "train") not in small
        ]
        self.splits = {
            name: [u for u in self.used if u.row.split == name] for name in self.split_names
        }
        # One row more can move speakers between splits, and so spoil every score.
        if self._site != POOLED and request.fingerprint not in ("", self.fingerprint):
            raise InputError(
                f"{node.manifest}, its audio or min-speakers has changed during the run. Restore "
                "it to take part again, or start a new run."
            )
        enrolled = [*(u.row for u in self.own.usable), *(e.row for e in self.own.excluded)]
        node.note_use(request, enrolled, (u.row for u in self.splits["train"]))

    @property
    def _hashed(self) -> list[Utterance]:
        """In the order in which stored runs hashed them."""
        return self.used

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self._hashed, "resume")

    def described(self) -> dict[str, Any]:
        """The fields of a `DataReply`."""
        return {
            "site": self._site,
            "splits": {name: amount(part) for name, part in self.splits.items()},
            "left_out": self.own.counts,
            "withheld": self.withheld,
            "synthetic": any(utterance.row.synthetic for utterance in self.used),
            "fingerprint": self.fingerprint,
        }
