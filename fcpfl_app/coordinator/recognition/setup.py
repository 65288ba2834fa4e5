"""All that a strategy needs to know of its study."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Literal

from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.recognition.momentum import Steps
from fcpfl_app.coordinator.recognition.plans import Plan
from fcpfl_app.protocol.recognition import RouteReply
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.speech.decoder_spec import DecoderSpec

Step = Callable[[Literal["train", "dev", "test"], int], AbstractContextManager[object]]


@dataclass
class Setup:
    cohort: Cohort
    plan: Plan
    layout: Layout
    trial: str  # tells this training from all others in the run
    decoder: DecoderSpec = field(default_factory=DecoderSpec)
    usage: dict[str, RouteReply] = field(default_factory=dict)  # of the sites that can train
    own_rounds: dict[str, int] = field(default_factory=dict)  # when each trained its own parts
    best_own_rounds: dict[str, int] = field(default_factory=dict)  # which they must keep
    resting: frozenset[str] = frozenset()  # sites that train alone, and have stopped
    rounds_done: int = 0  # Flower always counts from 1, and seeds depend on the true round
    last_steps: Steps = field(default_factory=dict)  # of that round, for server momentum
    scores_rounds: bool = True
    step: Step = lambda kind, number: nullcontext()  # shows what is going on
