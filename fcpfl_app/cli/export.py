"""fcpfl export"""

from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.cli.options import Recogniser


def export(
    model: Recogniser,
    to: Annotated[str, typer.Option(metavar="NAME", help="transformers, onnx or xgboost.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the export.")],
    manifest: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Recordings with texts, to score the export on."),
    ] = None,
    cluster: Annotated[
        int | None, typer.Option(metavar="N", help="One cluster of a clustered model, from 1.")
    ] = None,
    mix: Annotated[
        bool, typer.Option("--mix", help="The mix of clusters that fits the manifest.")
    ] = False,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="That site's own model, or its mix.")
    ] = None,
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="That patient's own part, or their mix.")
    ] = None,
    int8: Annotated[
        bool, typer.Option("--int8", help="A smaller ONNX model, with weights of eight bits.")
    ] = False,
) -> None:
    """Write a model that transformers, ONNX Runtime or XGBoost loads without fcpfl."""
    from fcpfl_app import api
    from fcpfl_app.cli import progress
    from fcpfl_app.report.model_card import PATIENT_DATA
    from fcpfl_app.report.model_card.recogniser import scored

    with progress.shown() as show:
        found = api.export(
            model,
            to=to,
            out=out,
            manifest=manifest,
            site=site,
            patient=patient,
            cluster=cluster,
            mix=mix,
            int8=int8,
            progress=show,
        )
    print(found.description)
    if to != "xgboost":
        print(*scored(found.scores), sep="\n")
    if found.patient_data:
        print(PATIENT_DATA)
    print(f"It is in {found.folder}. Its README.md says how to use it.")
