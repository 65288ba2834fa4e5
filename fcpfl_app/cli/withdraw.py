"""fcpfl withdraw"""

from pathlib import Path
from typing import Annotated

import typer


def withdraw(
    folder: Annotated[Path, typer.Argument(metavar="SITE_FOLDER", help="The hospital's folder.")],
    speaker: Annotated[str, typer.Argument(metavar="SPEAKER", help="The id in the manifest.")],
) -> None:
    """Honour a withdrawal of consent: stop using a person's speech, and delete what it gave."""
    from fcpfl_app.site import withdrawal
    from fcpfl_app.site.policy import POLICY, read_policy

    done = withdrawal.withdraw(read_policy(folder / POLICY), speaker, print)
    print(
        f"{speaker} is withdrawn. This hospital's node will never again use their rows, of which "
        f"the manifests have {done.rows}.\n"
        f"Deleted: the hospital's cache, their transcripts and predictions ({done.table_rows}), "
        f"and their personal models ({done.models}).\n"
        "Their recordings and their rows in the manifest are untouched. Deal with those yourself."
    )
    if not (done.learned or done.may_have_learned):
        print("\nNo shared model has learned from them.")
    lists = {
        "The shared models of these runs learned from them. Tell the coordinator": done.learned,
        "These runs kept no note of whose speech they used, and may have learned from them": (
            done.may_have_learned
        ),
        "This hospital's own models of these runs learned from them among others, and are kept": (
            done.learned_here
        ),
        "This hospital takes no more part in these runs. If one is not finished, ask the "
        "coordinator to start a new one": done.closed,
        "These similar ids are NOT withdrawn. If they are the same person, withdraw them too": (
            done.similar_ids
        ),
    }
    for heading, names in lists.items():
        if names:
            print(f"\n{heading}:", *(f"  {name!r}" for name in names), sep="\n")
