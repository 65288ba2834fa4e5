"""What a run with differential privacy may do, and what its guarantee leaves out."""

from fcpfl_app.base.errors import InputError
from fcpfl_app.config.keys import Config
from fcpfl_app.recognition.method import Catalogue


def check(config: Config, catalogue: Catalogue) -> None:
    """Refuse what would be learned from the patients without noise."""
    if config.swept_key.startswith("dp-") or (config.dp_epsilon and config.sweep):
        raise InputError("Each value of a sweep would spend dp-epsilon again. Make separate runs.")
    if config.dp_epsilon and (problem := _problem(config, catalogue)):
        raise InputError(f"dp-epsilon cannot cover {problem}")


def _problem(config: Config, catalogue: Catalogue) -> str | None:
    if config.task == "screening":
        problems = {
            'trees. Set models = "mlp".': config.model_names != ["mlp"],
            "a model for each site that is left out. Set leave-one-site-out = false.": (
                config.leave_one_site_out is True
            ),
            "tuning, whose scores come from training patients. Set trials = 0.": config.trials > 0,
            "the sums of products in wav2vec-pca. Choose other feature-sets.": (
                "wav2vec-pca" in config.feature_set_names
            ),
            "centralised, which pools the speech. Leave it out of paradigms.": (
                "centralised" in config.paradigm_names
            ),
        }
    else:
        problems = {
            'a whole model, which noise would ruin. Set tuning = "lora".': config.tuning == "full",
            "a study for each speaker. Choose another split-by.": (
                config.split_by == "leave-one-speaker-out"
            ),
        }
        for name in config.method_names:
            method = catalogue[name]
            shared = method.routing == "single" and method.training != "pooled"
            text = f"{name}, since noise is added only to one shared adapter. Choose weighted."
            problems[text] = not shared or method.needs_single_replies
    return next((text for text, applies in problems.items() if applies), None)


def outside_the_guarantee(config: Config) -> list[str]:
    """All that leaves a site without noise, in words for the report."""
    common = [
        "Each site's counts of patients, recordings and rows left out, their total length, and one "
        "hash of its data.",
        "Which patients are in training and which in test.",
    ]
    if config.task == "screening":
        return [
            *common,
            "The numbers of patients and of training recordings with each label, or the mean and "
            "spread of the training patients' scores.",
            "How well age and the length of a recording go with the labels or scores in training.",
            "The mean and spread of each feature over the training patients. These scale the "
            "features, and are stored in the exported model.",
            "All test scores, confusion matrices and feature importances. Those of the local and "
            "personalised models and of the baselines also depend on the training patients.",
            "The local and personalised models themselves, which stay at their sites.",
        ]
    return [
        *common,
        "The counts of dev and test words, and of test rows whose text or speaker is in training.",
        "All dev and test scores, and the round and decoder weights that were chosen by them. "
        "Those of a site's own models also depend on its training patients.",
        *(
            ["The dev and test recordings of the training patients, since this split has some."]
            if config.split_by != "speaker"
            else []
        ),
        "A site's own and personalised models, which stay at that site.",
        "Any speech that the coordinator holds, which is used without noise.",
    ]
