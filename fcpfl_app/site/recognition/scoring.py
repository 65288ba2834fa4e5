"""Scoring at the site: transcripts stay here, and only counts leave."""

import hashlib

from fcpfl_app.base.values import Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus.summary import fingerprint
from fcpfl_app.features.listener import Listener
from fcpfl_app.metrics.counts import Scored, tally
from fcpfl_app.protocol.messages import Score, Scores
from fcpfl_app.recognition import fusion
from fcpfl_app.site import copies
from fcpfl_app.site.recognition.data import SiteData


def score(task: Score, data: SiteData, listener: Listener, models: dict[int, Weights]) -> Scores:
    utterances, alphabet = data.splits[task.split], data.backbone.alphabet
    if not utterances:
        return Scores(site=task.site)
    if task.router is None:
        heard = listener.first_hearing([utterance.clip for utterance in utterances])
        hypotheses = [alphabet.decode(entry["path"].tolist()) for entry in heard]
    else:
        mixture = _mix(task, task.router, data, listener, models)
        if not task.last:
            return Scores(site=task.site)
        hypotheses = fusion.decode(mixture, listener, len(utterances))
    scored = [
        Scored(utterance.row.speaker, alphabet.normalise(utterance.row.text), hypothesis)
        for utterance, hypothesis in zip(utterances, hypotheses, strict=True)
    ]
    if task.split == "test":
        copies.keep_transcripts(data.node.folder_for(task), task.label, utterances, scored)
    secret = bytes.fromhex(fingerprint(utterances, "resampling"))
    groups = {
        grouping.column: {
            group: tally([scored[index] for index in part], secret)
            for group, part in members.items()
        }
        for grouping in task.groupings
        if task.split == "test" and (members := data.groups(grouping))
    }
    return Scores(site=task.site, total=tally(scored, secret), groups=groups)


def _mix(
    task: Score, router: Router, data: SiteData, listener: Listener, models: dict[int, Weights]
) -> fusion.Mixture:
    """Between messages the partial sums wait on disk, since each gets a new process."""
    clips = [utterance.clip for utterance in data.splits[task.split]]
    degrees = listener.memberships(router, clips)
    name = hashlib.sha256(f"{task.site}/{task.split}/{task.token}".encode()).hexdigest()
    path = data.cache.scratch(f"{name}.safetensors")
    mixture = {} if 0 in models else {int(i): sums for i, sums in read_weights(path).items()}
    fusion.add_models(mixture, listener, router, models, clips, degrees)
    if task.last:
        path.unlink(missing_ok=True)
    else:
        write_weights(path, {str(index): sums for index, sums in mixture.items()})
    return mixture
