"""Sending in waves, so that the coordinator's memory does not grow with the number of sites."""

import os
from collections.abc import Iterable, Iterator

from flwr.app import Message

from fcpfl_app.protocol import wire
from fcpfl_app.speech.memory import WORKERS

IN_FLIGHT_BYTES = 200_000_000  # each way. Flower and the coordinator hold several copies of them.
SMALLEST_WAVE = 5  # a wave waits for the one before it, so a small study goes in one


def site_of(message: Message) -> str:
    return wire.header(message.content, "site")


def smallest_wave() -> int:
    """In a simulation, only enough that its workers seldom wait for one another."""
    return 2 * int(os.environ[WORKERS]) - 1 if WORKERS in os.environ else SMALLEST_WAVE


def in_waves(messages: Iterable[Message]) -> Iterator[dict[str, Message]]:
    """By site, in their order. A site gets its next message only in the next wave."""
    wave, size, smallest = dict[str, Message](), 0, smallest_wave()
    for message in messages:
        more = wire.size(message.content)
        full = len(wave) >= smallest and size + more > IN_FLIGHT_BYTES
        if full or site_of(message) in wave:
            yield wave
            wave, size = {}, 0
        wave[site_of(message)], size = message, size + more
    if wave:
        yield wave
