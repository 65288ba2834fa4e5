"""Which of one patient's recordings are trained on, and which are held back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.speakers import similar_ids
from fcpfl_app.corpus.splits import DEV_SHARE, grouped

FEWEST, FEWEST_TO_TRAIN, FEWEST_HELD_BACK = 20, 10, 5
_HELD_BACK_SHARE, _MOST_HELD_BACK = 0.2, 300
_ENOUGH_FOR_TWO = 30  # held-back utterances, from which a third can be spared to choose the round
Take = list[Utterance]  # one utterance, as each microphone recorded it


@dataclass(frozen=True)
class Split:
    train: list[Utterance]
    dev: list[Utterance]  # none if there are too few, and the test rows then choose the round too
    test: list[Utterance]


def is_one_patient(rows: Sequence[Row]) -> bool:
    return len(set(similar_ids(rows).values())) == 1


def as_one_patient(rows: Sequence[Row]) -> list[Row]:
    """Ready to be checked. Any row that is not marked otherwise may come to be trained on."""
    return [replace(row, speaker=rows[0].speaker, split=row.split or "train") for row in rows]


def split(usable: Sequence[Utterance], given: Sequence[Row], seed: int) -> Split:
    """Rows that are marked dev or test stay held back. `given` has the unusable rows too."""
    train, dev, test = (
        takes([u for u in usable if u.row.split == name], seed) for name in ("train", "dev", "test")
    )
    manifest, total = given[0].manifest, len(train) + len(dev) + len(test)
    if total < FEWEST:
        lost = len(given) - len(usable)
        raise InputError(
            f"{manifest} has too few usable utterances: {total}, and adapting to one patient needs "
            f"at least {FEWEST}. Record {FEWEST - total} more"
            + (f", or correct the rows that were left out ({lost})." if lost else ".")
            + " Rows with the same take count as one." * (total < len(usable))
        )
    if not test and any(row.split == "test" for row in given):
        raise InputError(
            f"{manifest} leaves no usable test rows. Correct them, or remove the split column."
        )
    if dev or test:
        wanted = FEWEST_HELD_BACK if dev else max(FEWEST_HELD_BACK, round(DEV_SHARE * len(train)))
        more, train = _draw(train, min(wanted, _MOST_HELD_BACK) - len(dev))
        dev, test = (dev + more, test) if test else ([], dev + more)
    else:
        wanted = max(FEWEST_HELD_BACK, round(_HELD_BACK_SHARE * total))
        test, train = _draw(train, min(wanted, _MOST_HELD_BACK))
        if len(test) >= _ENOUGH_FOR_TWO:
            dev, test = _draw(test, len(test) // 3)
    if len(train) < FEWEST_TO_TRAIN:
        raise InputError(
            f"{manifest} leaves too few utterances to train on: {len(train)}, and adapting needs "
            f"at least {FEWEST_TO_TRAIN}. Mark more rows as train, or remove the split column."
        )
    return Split(_marked(train, "train"), _marked(dev, "dev"), _marked(test, "test"))


def smaller_sets(train: Sequence[Utterance], seed: int) -> list[list[Utterance]]:
    """Half of `train`, and before it half of that if it is still enough to learn from."""
    whole = takes(train, seed)
    half = _draw(whole, len(whole) // 2)[0]
    quarter = _draw(half, len(half) // 2)[0]
    parts = [quarter, half] if len(quarter) >= FEWEST_TO_TRAIN else [half]
    return [_marked(part, "train") for part in parts]


def takes(utterances: Sequence[Utterance], seed: int) -> list[Take]:
    """Shuffled by their sound, so that neither the files' names nor the rows' order matter."""

    def name(utterance: Utterance) -> str:
        return utterance.row.take or utterance.clip.sound.hex()

    found = grouped(sorted(utterances, key=lambda u: u.clip.sound), name)
    return sorted(found, key=lambda take: seeds.derive(seed, "patient", name(take[0])))


def _draw(pool: Sequence[Take], number: int) -> tuple[list[Take], list[Take]]:
    """So many, and the rest. Both get their share of single words and of sentences."""
    ordered = sorted(pool, key=lambda take: len(take[0].row.text.split()))
    number = min(number, len(pool))
    places = {(2 * step + 1) * len(pool) // (2 * number) for step in range(number)}
    return (
        [take for place, take in enumerate(ordered) if place in places],
        [take for place, take in enumerate(ordered) if place not in places],
    )


def _marked(chosen: Sequence[Take], name: str) -> list[Utterance]:
    return [replace(u, row=replace(u.row, split=name)) for take in chosen for u in take]
