"""A model is a set of parts, and a part's owner says where it may go."""

from typing import Literal, NamedTuple, get_args

Owner = Literal["shared", "cluster", "site", "patient"]
OWNERS: tuple[Owner, ...] = get_args(Owner)
Level = Literal["site", "patient"]  # how far a model is personalised
OwnKind = Literal[Level, "phrases"]  # what personalising can add


class Part(NamedTuple):
    owner: Owner
    number: int = 0  # among that owner's parts, such as the cluster's

    @property
    def may_leave(self) -> bool:
        """Whether a site may send it. The others are learnt from one site's speech alone."""
        return self.owner in ("shared", "cluster")

    def __str__(self) -> str:
        return f"{self.owner}-{self.number}"

    @classmethod
    def parse(cls, text: str) -> "Part":
        """The reverse of `str`. It raises ValueError for any other text."""
        owner, number = text.split("-", 1)
        return cls(OWNERS[OWNERS.index(owner)], int(number))


SHARED = Part("shared")
