"""The sites in a recognition study: what each holds, and the admission of those that come late."""

from collections import Counter
from pathlib import Path
from typing import cast

import numpy as np

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.parts import SHARED
from fcpfl_app.base.values import Floats
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.enrolment import omissions
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.recognition.inputs import Inputs
from fcpfl_app.coordinator.recognition.plans import plan_for
from fcpfl_app.corpus import sound_doubts
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.corpus.splits import BY_PROMPT
from fcpfl_app.corpus.summary import fingerprint
from fcpfl_app.corpus.usable import Reason
from fcpfl_app.protocol.messages import POOLED, Acknowledgement, Envelope, Parts
from fcpfl_app.protocol.recognition import (
    DeliverLanguageModelRequest,
    DescribeDataReply,
    DescribeDataRequest,
    RouteReply,
)
from fcpfl_app.recognition.method import PRETRAINED
from fcpfl_app.speech import language_models


class Enrolment:
    def __init__(self, cohort: Cohort, config: Config, inputs: Inputs, progress: Progress) -> None:
        self.cohort, self.data = cohort, dict[str, DescribeDataReply]()
        self._config, self._inputs, self._say = config, inputs, progress.say
        self._progress, self._folder = progress, Path(config.out)

    @property
    def synthetic(self) -> bool:
        own = (utterance.row.synthetic for utterance in self._inputs.own)
        return any(own) or any(site.synthetic for site in self.data.values())

    @property
    def has_dev(self) -> bool:
        return any(site.dev_words for site in self.data.values())

    @property
    def fingerprints(self) -> dict[str, str]:
        found = {
            "the backbone": self._inputs.backbone.digest,
            "the coordinator's data": fingerprint(self._inputs.own, "resume"),
            **{f"the data of site {name}": site.fingerprint for name, site in self.data.items()},
        }
        # Real sites come and go. Simulated ones change only when the manifest does.
        return found | {"the set of sites": repr(self.cohort.names * self.cohort.simulated)}

    def enrol(self, announce: bool) -> None:
        self._progress.update(activity="Sites are checking their data")
        self._admit(self.cohort.names)
        if not any(site.test_words for site in self.data.values()):
            by_chance = " The seed decides which prompts are tested, so another seed may help."
            hint = by_chance if self._config.split_by in BY_PROMPT else ""
            raise InputError(
                "No site has test rows with text, from enough speakers to report. Add some at a "
                f"site, or lower its min-speakers.{hint}"
            )
        for name in sorted(set(run_folder.members(self._progress.folder)) - set(self.data)):
            self.cohort.note(
                name, f"Site {name!r} took part earlier, and is away. No total has it."
            )
        if announce:
            self._announce_own()
            for name in self.data:
                self._announce(name)

    def check_training_rows(self) -> None:
        if any(site.splits["train"].utterances for site in self.data.values()):
            return
        if withheld := [name for name, site in self.data.items() if "train" in site.withheld]:
            raise InputError(
                f"No site can train: the train rows of {', '.join(withheld)} come from too few "
                "speakers. Add speakers there, or lower the min-speakers in their policy."
            )
        left_out = sum((Counter(site.left_out) for site in self.data.values()), Counter[Reason]())
        reasons = ", ".join(f"{count} {reason}" for reason, count in left_out.most_common())
        raise InputError(
            f"No site has a usable train row{f' (rows left out: {reasons})' if reasons else ''}. "
            "Run `fcpfl check` on the manifest, and mend those rows or mark others as train."
        )

    def admit_newcomers(self) -> None:
        if not (names := self.cohort.newcomers()):
            return
        for name in self._admit(names):
            self.cohort.note(name, f"Site {name!r} joined after the start.")
            self._announce(name)
        run_folder.record_data(self._folder, self.fingerprints)

    def _admit(self, names: list[str]) -> list[str]:
        spec = plan_for(PRETRAINED, self._config, self._inputs).spec
        groupings, digest = self._inputs.groupings, self._inputs.decoder.own_digest
        requests = [
            DescribeDataRequest(site=site, spec=spec, groupings=groupings, language_model=digest)
            for site in names
        ]
        admitted = self.cohort.ask(requests, DescribeDataReply)
        if digest and (lacking := [s for s, site in admitted.items() if site.lacks_language_model]):
            for site in set(lacking) - self._send_language_model(digest, lacking):
                del admitted[site]
        self.data.update(admitted)
        self.cohort.admit({name: site.fingerprint for name, site in admitted.items()})
        run_folder.check_data(self._folder, self.fingerprints)
        return list(admitted)

    def _send_language_model(self, digest: str, names: list[str]) -> set[str]:
        """The sites that have taken it."""
        file = np.frombuffer(language_models.content(digest), np.uint8)
        parts: Parts = {SHARED: {DeliverLanguageModelRequest.array: cast(Floats, file)}}
        requests = (DeliverLanguageModelRequest(site=site, digest=digest) for site in names)
        return set(self.cohort.exchange((Envelope(r, parts) for r in requests), Acknowledgement))

    def usage_fault(self, clusters: int, envelope: Envelope[RouteReply]) -> str | None:
        """A cluster's weight is a sum of memberships, none of which is above one."""
        usage = envelope.body
        held = sum(
            site.splits["train"].utterances
            for name, site in self.data.items()
            if usage.site in (name, POOLED)
        )
        sound = (len(usage.weights), len(usage.members), usage.utterances) == (
            clusters,
            clusters,
            held,
        )
        pairs = zip(usage.weights, usage.members, strict=False)
        sound = sound and all(0 <= weight <= members <= held for weight, members in pairs)
        return None if sound else "an impossible weight"

    def _announce_own(self) -> None:
        for warning in self._config.warnings:
            self._say(f"Warning: {warning}")
        for warning in sound_doubts.warnings(self._inputs.rows):
            self._say(warning)
        held = self._inputs.rows.part(lambda row: row.site == SERVER)
        without = "no speech, so the sites give the warm-up and the clusters"
        own = len(self._inputs.own)
        self._say(f"coordinator: {f'{own} train utterances' if own else without}")
        if spare := len(held.usable) - len(self._inputs.own):
            self._say(
                f"coordinator: {spare} dev or test rows go unused, since only sites are scored"
            )
        for reason, count in held.counts.items():
            self._say(f"coordinator: {count} left out ({reason})")

    def _announce(self, name: str) -> None:
        site = self.data[name]
        counts = ", ".join(f"{n.utterances} {split}" for split, n in site.splits.items())
        self._say(f"{name}: {counts} utterances")
        if site.dev_from_train:
            self._say(f"{name}: it had no dev rows, so these were set aside from its training rows")
        for line in omissions(site):
            self._say(line)
        for column in site.withheld_groups:
            self._say(f"{name}: it withholds scores by {column}")
