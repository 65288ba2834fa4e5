"""A site's ledger of privacy spent, across all runs. A step is recorded before it is taken."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from pydantic import ValidationError

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import read_versioned, write_versioned
from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Value
from fcpfl_app.privacy.noise import Noise, Spending, epsilon_of
from fcpfl_app.protocol.messages import Parts, Request
from fcpfl_app.site.policy import PolicyError

FILE, _FORMAT = "privacy.json", 1


class BudgetError(PolicyError):
    pass


class _Entry(Value):
    run: str
    multiplier: float
    rate: float
    steps: int

    @property
    def spending(self) -> Spending:
        return self.multiplier, self.rate, self.steps


class _Ledger(Value):
    spent: list[_Entry] = []


@dataclass(frozen=True)
class Budget:
    folder: Path
    epsilon: float | None = None  # over all runs. None sets no limit.
    delta: float = 1e-5

    def _entries(self) -> list[_Entry]:
        if not (path := self.folder / FILE).exists():
            return []
        try:
            return _Ledger.model_validate(read_versioned(path, _FORMAT)).spent
        except ValidationError as error:
            raise InputError(f"{path} is damaged. Restore it from a copy.") from error

    def spent(self, delta: float | None = None, run: str | None = None) -> float:
        """The epsilon of one run, or of all."""
        history = [entry.spending for entry in self._entries() if run in (None, entry.run)]
        return epsilon_of(history, delta or self.delta) if history else 0.0

    def spend(self, run: str, noise: Noise, steps: int) -> None:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(self.folder / "privacy.lock"):
            entries, kind = self._entries(), (run, noise.multiplier, noise.rate)
            rest = [e for e in entries if (e.run, e.multiplier, e.rate) != kind]
            steps += sum(e.steps for e in entries if e not in rest)
            now = _Entry(run=run, multiplier=noise.multiplier, rate=noise.rate, steps=steps)
            own = [entry.spending for entry in (*rest, now) if entry.run == run]
            if epsilon_of(own, noise.delta) > noise.epsilon:
                raise BudgetError(f"The run has spent its own dp-epsilon of {noise.epsilon:g}.")
            # With all that the run plans, so that it does not spend half and then stop.
            planned = noise.multiplier, noise.rate, max(steps, noise.steps)
            history = [*(entry.spending for entry in rest), planned]
            if self.epsilon and (total := epsilon_of(history, self.delta)) > self.epsilon:
                raise BudgetError(
                    f"The run would take this hospital's epsilon to {total:.2f}, and the policy's "
                    f"dp-epsilon is {self.epsilon:g}."
                )
            ledger = _Ledger(spent=[*rest, now]).model_dump()
            write_versioned(self.folder / FILE, _FORMAT, ledger)

    def once(
        self, cache: Cache, request: Request, sent: Parts, steps: int, train: Callable[[], Parts]
    ) -> Parts:
        """What `train` gives under the request's noise.

        A request that comes again, as after a resume, gets the same answer and so costs nothing.
        """
        assert request.noise
        digest = hashlib.sha256(request.model_dump_json(exclude={"masking"}).encode())
        for part in sorted(sent):
            for name in sorted(sent[part]):
                digest.update(sent[part][name].tobytes())
        key, found = f"noisy/{digest.hexdigest()}", Parts()
        if entry := cache.get(request.site, key):
            for place, array in entry.items():
                owner, name = place.split("/", 1)
                found.setdefault(Part.parse(owner), {})[name] = array
            return found
        self.spend(request.run, request.noise, steps)
        found = train()
        flat = {f"{p}/{name}": a for p, arrays in found.items() for name, a in arrays.items()}
        cache.put(request.site, key, flat)
        return found
