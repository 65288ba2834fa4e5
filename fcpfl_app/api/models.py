"""Using a model on new recordings."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from numpy.typing import ArrayLike

from fcpfl_app.api.arguments import ConfigSources, PathLike, as_path
from fcpfl_app.api.boundary import public_call
from fcpfl_app.api.recognisers import Settings, Source, open_transcriber
from fcpfl_app.base.choices import check_choice
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.model_folder import task_of
from fcpfl_app.corpus.audio import samples as in_memory
from fcpfl_app.launch.events import ProgressCallback
from fcpfl_app.recognition.transcript import Transcript

if TYPE_CHECKING:
    from fcpfl_app.recognition.transcriber import Transcriber
    from fcpfl_app.screening.prediction import Predictor, Sample


@dataclass(frozen=True)
class Prediction:
    """What a screening model made of a recording or a person. It is not a diagnosis.

    Attributes:
        label: The label with the highest of `probabilities`. It is empty for a model of a score.
        probabilities: Each label's probability if rare labels count as they did in training. They
            sum to 1, and are not calibrated.
        calibrated: Each label's probability among people like the training speakers. None if the
            model is not calibrated.
        flagged: The labels whose calibrated probability is above their threshold, or None likewise.
        score: The predicted score, or None for a model of labels.
        unlike_training: Whether any of the input is so unlike the training data that the answer
            means nothing.
        warnings: Each reason not to trust the answer, in words.
    """

    label: str
    probabilities: Mapping[str, float]
    calibrated: Mapping[str, float] | None = None
    flagged: tuple[str, ...] | None = None
    score: float | None = None
    unlike_training: bool = False
    warnings: tuple[str, ...] = ()


_VERDICTS = {
    True: (),
    False: ("This model should not be used: in its study it did not clearly beat the baselines.",),
    None: ("It is not known that this model beat every baseline. Read its run's report.",),
}


class Model:
    """A recogniser or a classifier, as `load` gives it. Threads may share one.

    Attributes:
        folder: Where it was loaded from.
        task: "asr" for a recogniser, and "screening" for a classifier.
        synthetic: Whether it was trained on any synthetic speech.
    """

    def __init__(
        self, folder: Path, loaded: "Transcriber | Predictor", task: Literal["asr", "screening"]
    ) -> None:
        self.folder, self.synthetic = folder, loaded.card.synthetic
        self.task: Literal["asr", "screening"] = task
        self._loaded = loaded

    def __repr__(self) -> str:
        return f"Model(folder={str(self.folder)!r}, task={self.task!r})"

    def transcribe(self, audio: PathLike | ArrayLike, rate: float | None = None) -> Transcript:
        """Transcribe one recording of any length.

        Args:
            audio: An audio file, or samples as integers or as floats from -1 to 1. Samples may
                have a second axis for channels, before or after the axis of time.
            rate: The samples' rate in hertz. Leave it out for a file.

        Returns:
            The text, with its words' times, the cluster memberships and the segments.

        Raises:
            InputError: The audio is unusable, or this model is a classifier.
            RunError: The model failed, for example for want of memory.
        """
        with public_call():
            if self.task != "asr":
                raise InputError(f"{self.folder} is a classifier. Use predict.")
            transcriber = cast("Transcriber", self._loaded)
            if (path := _file(audio, rate)) is not None:
                return transcriber.transcribe(path)
            wave, seconds = in_memory.converted(audio, rate)
            return transcriber.of_sound(([wave], seconds))

    def predict(self, audio: PathLike | ArrayLike, rate: float | None = None) -> Prediction:
        """Classify one recording of one voice, which lasts from half a second to an hour.

        Args:
            audio: An audio file or samples, as for `transcribe`. A model of typed transcripts
                takes a .txt or .cha file instead.
            rate: The samples' rate in hertz. Leave it out for a file.

        Returns:
            The label and its probabilities, or the score, with any warnings.

        Raises:
            InputError: The audio is unusable or holds no voice, or this model is a recogniser.
            RunError: The model failed, for example for want of memory.
        """
        with public_call():
            return self._predicted([self._sample(audio, rate)])

    def predict_text(self, text: str) -> Prediction:
        """As `predict`, for a model that learned from typed transcripts.

        Args:
            text: What one person said, with a full stop or a line break after each utterance.

        Returns:
            The same as `predict`.

        Raises:
            InputError: The text has no words, or the model learned from audio.
            RunError: The model failed, for example for want of memory.
        """
        with public_call():
            if not isinstance(text, str):
                raise InputError("text must be a string. For a file, use predict.")
            return self._predicted([self._predictor.of_text(text, "The transcript")])

    def predict_person(
        self, recordings: Iterable[PathLike | ArrayLike], rate: float | None = None
    ) -> Prediction:
        """One answer for one person, which is the mean over all their recordings.

        Args:
            recordings: Each is what `predict` takes.
            rate: The samples' rate in hertz. Leave it out for files.

        Returns:
            The same as `predict`.

        Raises:
            InputError: There is no recording, or `predict` would refuse one of them.
            RunError: The model failed, for example for want of memory.
        """
        with public_call():
            if isinstance(recordings, str | os.PathLike) or not (given := list(recordings)):
                raise InputError("recordings must be a list of one or more recordings.")
            return self._predicted([self._sample(audio, rate) for audio in given])

    def features(self, audio: PathLike | ArrayLike, rate: float | None = None) -> dict[str, float]:
        """What a classifier measures in one recording, which is what its exported trees take.

        Args:
            audio: What `predict` takes.
            rate: The samples' rate in hertz. Leave it out for a file.

        Returns:
            Each feature's value by its name, in the order of the trees' columns.

        Raises:
            InputError: `predict` would refuse the recording.
            RunError: The model failed, for example for want of memory.
        """
        with public_call():
            return self._predictor.named_inputs(self._sample(audio, rate))

    @property
    def _predictor(self) -> "Predictor":
        if self.task != "screening":
            raise InputError(f"{self.folder} is a recogniser. Use transcribe.")
        return cast("Predictor", self._loaded)

    def _sample(self, audio: PathLike | ArrayLike, rate: float | None) -> "Sample":
        if (path := _file(audio, rate)) is not None:
            return self._predictor.of_file(path)
        return self._predictor.of_wave(in_memory.read(audio, rate), "The recording")

    def _predicted(self, samples: "list[Sample]") -> Prediction:
        answer = self._predictor.answer(samples)
        chances = answer.probabilities
        strange = (
            f"{name} is unlike the training data, so the answer means nothing. Check that it is "
            "one person doing the study's task."
            for name in answer.strange
        )
        return Prediction(
            label=max(chances, key=chances.__getitem__, default=""),
            probabilities=chances,
            calibrated=answer.calibrated,
            flagged=answer.flagged,
            score=answer.score,
            unlike_training=bool(answer.strange),
            warnings=(*_VERDICTS[self._predictor.card.beats_baselines], *strange),
        )


def _file(audio: object, rate: float | None) -> Path | None:
    if not isinstance(audio, str | os.PathLike):
        return None
    if rate is not None:
        raise InputError(f"{audio} is a file, which holds its own rate. Leave rate out.")
    return as_path(audio, "audio")


def load(
    model: PathLike,
    *,
    device: str = "auto",
    site: str | None = None,
    patient: str | None = None,
    vad: bool | None = None,
    config: ConfigSources = None,
    progress: ProgressCallback | None = None,
    **keys: object,
) -> Model:
    """Load a recogniser, or an exported classifier.

    Args:
        model: An exported model's folder, such as "runs/a/model". A recogniser may also be a
            transformers folder, or a Hugging Face name, which is downloaded on first use.
        device: "auto", "cpu" or "cuda".
        site: Whose recogniser to load, if the method gives each site its own.
        patient: Whose part to use, in a site's own model. Without it, the site's part is used.
        vad: Whether a recogniser finds the speech with a voice-activity detector, and cuts at its
            pauses. By default it does as its run set, and a stock model does.
        config: A TOML file or a mapping of config keys, or a list of them. Later ones win.
        progress: A function that is called with each `ProgressEvent`.
        **keys: For a recogniser, any of decoder, language_model, vocabulary, language and
            precision. They win over `config`. Without them, an exported model decodes as it did in
            its run.

    Returns:
        The model. A recogniser can `transcribe`, and a classifier can `predict`.

    Raises:
        InputError: The model is missing or not whole, `site` is needed or unknown, `patient` is
            unknown, a setting is wrong, or the device is not there.
        RunError: Loading failed, for example for want of memory.
    """
    with public_call(progress) as report:
        check_choice("device", str(device), ("auto", "cpu", "cuda"))
        source, keys = (
            Source.of(model),
            keys | ({} if device == "auto" else {"device": str(device)}),
        )
        # Each is slow to import, and a classifier may do without torch.
        if (folder := source.exported) and task_of(folder) == "screening":
            from fcpfl_app.screening.prediction import Predictor

            if site is not None:
                raise InputError(f"{folder} is one classifier for all sites. Leave site out.")
            if patient is not None:
                raise InputError(f"{folder} is one classifier for everyone. Leave patient out.")
            settings = Settings.of(source, config, keys, ("device",), "a classifier")
            return Model(folder, Predictor(folder, settings.config.device), "screening")
        transcriber = open_transcriber(source, config, keys, site, patient, vad, report)
        return Model(transcriber.folder, transcriber, "asr")
