"""How many of Ray's workers a simulation gets. Each holds a copy of the backbone."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Computer:
    cores: int
    cards: int = 0  # the GPUs that the run would use
    fit: int = 1  # how many workers the memory allows on each card, or in all if there is none

    @classmethod
    def this(cls, cards: int, fit: int) -> Self:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return cls(cores or 1, cards, fit)


@dataclass(frozen=True)
class Workers:
    sites: int
    count: int
    cores: int  # for each worker
    per_card: int  # 0 without GPUs

    @classmethod
    def on(cls, computers: Sequence[Computer], sites: int, small_models: bool) -> Self:
        """One on each computer, or as many on every card as fit and would have a site.

        Small models cannot use more than a core, so then each core gets a worker. Flower gives
        all workers the same, and fills each computer with them. So the smallest decides, unless a
        larger one would then get more workers than its memory holds.
        """
        if with_cards := [own for own in computers if own.cards]:
            cards = sum(own.cards for own in with_cards)
            cores = max(1, min(own.cores // own.cards for own in with_cards))
            # More than the sites could leave a whole card idle, since Ray fills one card first.
            each = max(1, min(sites // cards, cores, *(own.fit for own in with_cards)))
            return cls(sites, min(sites, cards * each), cores // each, each)
        cores = min(own.cores for own in computers)
        each = max(1, min(cores * small_models, math.ceil(sites / len(computers))))
        cores = max(cores // each, *(own.cores // (own.fit + 1) + 1 for own in computers))
        count = sum(own.cores // cores for own in computers)
        return cls(sites, count if len(computers) > 1 else min(count, each), cores, 0)

    def federation_config(self, starts_ray: bool) -> str:
        share = math.floor(1e4 / self.per_card) / 1e4 if self.per_card else 0.0  # Ray's precision
        own = f" init-args-num-cpus={self.count * self.cores}" * starts_ray
        return (
            f"num-supernodes={self.sites}{own} "
            f"client-resources-num-cpus={self.cores} client-resources-num-gpus={share}"
        )
