"""A site's ledger of privacy spent, across all runs. Nothing leaves before it is recorded."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from fcpfl_app.base.files import write_versioned
from fcpfl_app.base.stored import read_value
from fcpfl_app.base.values import Value, Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.privacy.noise import Noise, Spending, epsilon_of
from fcpfl_app.protocol.messages import Parts, Request
from fcpfl_app.site.policy import PolicyError

FILE, _ANSWERS, _FORMAT = "privacy.json", "noisy", 1
_FREE_ON_RESUME: Any = {"run": True, "masking": True, "spec": {"device", "cache_gb"}}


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
        return read_value(path, _Ledger, _FORMAT).spent

    def spent(self, delta: float | None = None, run: str | None = None) -> float:
        """The epsilon of one run, or of all."""
        history = [entry.spending for entry in self._entries() if run in (None, entry.run)]
        return epsilon_of(history, delta or self.delta) if history else 0.0

    def after(self, run: str, noise: Noise, steps: int) -> _Ledger:
        """The ledger with those steps in it. It raises if they are too many."""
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
        return _Ledger(spent=[*rest, now])

    def spend(self, run: str, noise: Noise, steps: int) -> None:
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        with FileLock(self.folder / "privacy.lock"):
            write_versioned(self.folder / FILE, _FORMAT, self.after(run, noise, steps).model_dump())


@dataclass(frozen=True)
class RunBudget:
    budget: Budget
    run: str
    folder: Path  # the site's own for this run

    def spent(self, delta: float) -> float:
        return self.budget.spent(delta, self.run)

    def once(
        self, request: Request, sent: Parts, steps: int, train: Callable[[], Weights]
    ) -> Weights:
        """What `train` gives under the request's noise.

        Training that is cut short has shown nobody anything, and so costs nothing. Nor does a
        request that comes again, as after a resume, since it gets the same answer.
        """
        assert request.noise
        digest = hashlib.sha256(request.model_dump_json(exclude=_FREE_ON_RESUME).encode())
        for part in sorted(sent):
            for name in sorted(sent[part]):
                digest.update(sent[part][name].tobytes())
        if (path := self.folder / _ANSWERS / f"{digest.hexdigest()}.safetensors").exists():
            return read_weights(path)
        self.budget.after(self.run, request.noise, steps)  # so that no work is done in vain
        trained = train()
        self.budget.spend(self.run, request.noise, steps)
        write_weights(path, trained)
        return trained
