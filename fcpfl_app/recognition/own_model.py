"""A site's personalised model, as a folder that `transcribe` takes. It stays at the site."""

from collections.abc import Callable, Sequence
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder, read_versioned, write_versioned
from fcpfl_app.base.model_folder import OWN_MODEL, task_of
from fcpfl_app.base.parts import Part
from fcpfl_app.base.stored import read_value
from fcpfl_app.base.values import Natural, Value, Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.recognition import export
from fcpfl_app.recognition.forgetting import without_unsaid
from fcpfl_app.recognition.personal_store import SITE, PersonalStore, write_notice

_PATIENTS, _FORMAT = "patients.json", 1


class _Patients(Value):
    patients: dict[str, Natural | None]


def _path(folder: Path, number: int) -> Path:
    return folder / f"{Part('patient', number)}.safetensors"


def write(site_folder: Path, trial: str, exported: Path) -> None:
    """`exported` is the folder of the model that the parts were added to."""
    store, base = PersonalStore(site_folder, trial), export.read_card(exported)
    index = store.index()
    name = f"{base.method}+{index.level}"
    card = export.Card.of(
        name, base.synthetic, base.model, base.layout, decoder=index.decoder, vad=base.vad
    )
    with atomic_folder(site_folder / OWN_MODEL) as new:
        export.export(new, card, exported, store.networks(SITE))
        write_notice(new)
        if index.level == "patient":
            write_versioned(new / _PATIENTS, _FORMAT, {"patients": index.patients})
        for number in index.patients.values():
            if number is not None:
                write_weights(_path(new, number), *store.networks(Part("patient", number)))


def has_patients(folder: Path) -> bool:
    return (folder / _PATIENTS).exists()


def has_part(folder: Path, patient: str) -> bool:
    return read_value(folder / _PATIENTS, _Patients, _FORMAT).patients.get(patient) is not None


def patient_part(folder: Path, patient: str) -> Weights | None:
    """None for a patient whom the model knows, and serves with the site's part."""
    path = folder / _PATIENTS
    if not has_patients(folder):
        raise InputError(
            f"{folder} has no parts for single patients. Leave --patient out, or give a site's "
            f'{OWN_MODEL} folder from a run with personalise = "patient".'
        )
    known = read_value(path, _Patients, _FORMAT).patients
    # No nearest id is offered: that of P12 would be another person's.
    if patient not in known:
        raise InputError(
            f"{folder} was not trained on a patient {patient!r}. Give an id that {path} lists, "
            "or leave --patient out for a new patient, who then gets the site's model."
        )
    number = known[patient]
    return None if number is None else read_weights(_path(folder, number))


def forget(folder: Path, theirs: Callable[[str], bool], texts: Sequence[str]) -> int:
    """Delete a patient's part, and phrases that are not in `texts`. It counts the parts."""
    if not folder.exists() or task_of(folder) != "asr":
        return 0
    card = export.read_card(folder)
    decoder = without_unsaid(card.decoder, texts, folder.parent)
    export.write_card(folder, card.model_copy(update={"decoder": decoder}))
    if not (path := folder / _PATIENTS).exists():
        return 0
    known = _Patients.model_validate(read_versioned(path, _FORMAT)).patients
    numbers = [number for name, number in known.items() if theirs(name) and number is not None]
    for number in numbers:
        _path(folder, number).unlink(missing_ok=True)
    rest = {name: number for name, number in known.items() if not theirs(name)}
    write_versioned(path, _FORMAT, {"patients": rest})
    return len(numbers)
