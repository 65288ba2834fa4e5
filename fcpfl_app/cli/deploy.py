"""fcpfl deploy"""

from pathlib import Path
from typing import Annotated

import typer

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.writable import check_writable
from fcpfl_app.cli.options import ConfigFile, Settings, config_sources

app = typer.Typer(no_args_is_help=True, help="Set up and run a federation of real hospitals.")
Folder = Annotated[Path, typer.Argument(metavar="FEDERATION", help="The coordinator's folder.")]
SiteFolder = Annotated[Path, typer.Argument(metavar="FOLDER", help="The hospital's folder.")]
Site = Annotated[str, typer.Argument(metavar="SITE", help="The hospital's name in reports.")]
NodePort = Annotated[int, typer.Option(hidden=True)]  # for older scripts: a node opens no port
Pem = Annotated[Path | None, typer.Option(metavar="FILE", help="To use your own certificate.")]


@app.command()
def init(
    folder: Folder,
    host: Annotated[str, typer.Option(metavar="NAME", help="Where hospitals reach the gateway.")],
    port: Annotated[int, typer.Option(min=1, max=65535, help="The gateway's.")] = 9443,
    link_port: Annotated[int, typer.Option(min=1, max=65535, help="On loopback.")] = 9093,
    certificate: Pem = None,
    key: Pem = None,
    authority: Pem = None,
) -> None:
    """Coordinator: make a federation's folder, with its certificates."""
    from fcpfl_app.coordinator.register import Federation
    from fcpfl_app.deploy import folders

    own = (certificate, key, authority) if certificate and key and authority else None
    if not own and (certificate or key or authority):
        raise InputError("Give --certificate, --key and --authority together, or none of them.")
    federation = Federation(host=host, port=port, link_port=link_port)
    folders.create(folder, federation, own)
    print(f"Made {folder}. Keep it private. Hospitals will connect to {federation.address}.")


@app.command()
def starter(
    folder: Folder,
    site: Site,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="A new folder.")],
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="Include this model, by name or folder.")
    ] = None,
) -> None:
    """Coordinator: make the folder that a hospital starts from."""
    from fcpfl_app.deploy import folders

    if folders.starter(folder, site, out, backbone):
        print(f"{backbone} was converted to safetensors. Run with --set backbone={out}/backbone.")
    print(f"Made {out}. It holds no secret. Send it to {site}, whose next steps are in README.md.")


@app.command()
def download(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The model's name on Hugging Face.")],
    sentences: Annotated[
        bool, typer.Option("--sentences", help="It is a sentence model, for screening.")
    ] = False,
) -> None:
    """Hospital: fetch a pre-trained model, since the node never downloads one."""
    from fcpfl_app.coordinator import downloads
    from fcpfl_app.speech.sentences import find

    folder = (find(name) if sentences else downloads.download(name, print)).folder
    print(f"{name} is in {folder}. A run may use it if site.toml lists it under backbones.")


@app.command()
def keygen(folder: SiteFolder) -> None:
    """Hospital: make the node's key. Only the public half is ever sent."""
    from fcpfl_app.deploy import certificates
    from fcpfl_app.site.policy import NODE_KEY, POLICY

    if not (folder / POLICY).is_file():
        raise InputError(f"{folder} has no {POLICY}. Give the coordinator's starter folder.")
    check_writable(folder, folder / NODE_KEY, "Use a copy of the folder")
    public = certificates.make_node_key(folder / NODE_KEY)
    print(
        f"Send {public} to the coordinator. Its fingerprint is {certificates.fingerprint(public)}."
    )


@app.command()
def pin(
    folder: SiteFolder,
    keys: Annotated[
        list[str] | None,
        typer.Argument(metavar="SITE=FINGERPRINT...", help="From the hospitals themselves."),
    ] = None,
) -> None:
    """Hospital: trust the other hospitals' keys, for secure aggregation. Without any, list them."""
    from fcpfl_app.privacy import masks
    from fcpfl_app.site import peers
    from fcpfl_app.site.policy import NODE_KEY, POLICY, read_policy

    site, identity = read_policy(folder / POLICY).site, peers.read_identity(folder / NODE_KEY)
    own = masks.fingerprint(masks.public_text(identity.public_key()))
    pinned = peers.pin(folder, site, own, keys) if keys else peers.read_peers(folder)
    print(f"This hospital is '{site}={own}'.")
    for name, fingerprint in pinned.items():
        print(f"It trusts '{name}={fingerprint}'.")


@app.command()
def register(
    folder: Folder, site: Site, key: Annotated[Path, typer.Argument(metavar="node.pub")]
) -> None:
    """Coordinator: let a hospital's key connect, under that name only."""
    from fcpfl_app.coordinator.register import read_federation
    from fcpfl_app.deploy import certificates, folders
    from fcpfl_app.launch import remote

    folders.check_name(site)
    federation, fingerprint = read_federation(folder), certificates.fingerprint(key)
    if site.lower() in map(str.lower, federation.sites):
        raise InputError(
            f"{site!r} is registered already. Revoke it first, or choose another name."
        )
    with remote.flower(remote.link_of(folder)) as flower:
        node = int(flower.ask("supernode", "register", str(key.resolve()))["node-id"])
    federation.model_copy(update={"sites": federation.sites | {site: node}}).save(folder)
    print(f"Registered {site}. Check the fingerprint with them: {fingerprint}.")


@app.command()
def revoke(folder: Folder, site: Site) -> None:
    """Coordinator: stop a hospital's key from connecting."""
    from fcpfl_app.base.choices import check_choice
    from fcpfl_app.coordinator.register import read_federation
    from fcpfl_app.launch import remote

    federation = read_federation(folder)
    check_choice("registered site", site, federation.sites)
    with remote.flower(remote.link_of(folder)) as flower:
        flower.ask("supernode", "unregister", str(federation.sites[site]))
    rest = {name: node for name, node in federation.sites.items() if name != site}
    federation.model_copy(update={"sites": rest}).save(folder)
    print(f"Revoked {site}.")


@app.command()
def sites(folder: Folder) -> None:
    """Coordinator: list the registered hospitals, and whether each is online."""
    from fcpfl_app.coordinator.register import read_federation
    from fcpfl_app.launch import remote

    with remote.flower(remote.link_of(folder)) as flower:
        status = {int(n["node-id"]): n["status"] for n in flower.ask("supernode", "list")["nodes"]}
    for site, node in sorted(read_federation(folder).sites.items()):
        print(f"{site}\t{status.get(node, 'unknown to the SuperLink')}")


@app.command()
def link(folder: Folder) -> None:
    """Coordinator: run the SuperLink, on loopback."""
    from fcpfl_app.launch import services

    services.link(folder.resolve()).exec()


@app.command()
def gateway(
    folder: Folder,
    listen: Annotated[str, typer.Option(metavar="ADDRESS", help="The interface.")] = "0.0.0.0",
) -> None:
    """Coordinator: run nginx, which passes only hospitals' requests to the SuperLink."""
    from fcpfl_app.launch import services

    services.gateway(folder.resolve(), listen).exec()


@app.command()
def check(folder: SiteFolder, config: ConfigFile = None, settings: Settings = None) -> None:
    """Hospital: check the data under the policy, the connection, the clock and the machine."""
    from fcpfl_app.api import readiness
    from fcpfl_app.api.arguments import as_layers
    from fcpfl_app.cli import check_summary, progress
    from fcpfl_app.launch.events import ProgressEvent

    layers = as_layers(config_sources(config, settings), {})
    with progress.bar() as show:
        found = readiness.check_site(
            folder.resolve(),
            list(layers),
            lambda share: show and show(ProgressEvent("step", "Reading the audio", share=share)),
        )
    for finding in found:
        if finding.data:
            check_summary.show(finding.data, as_json=False)
            print()
    for finding in found:
        print(f"{finding.state:8}{finding.topic:11}{finding.text}")
    if failed := dict.fromkeys(finding.topic for finding in found if finding.state == "failed"):
        raise RunError(f"This hospital is not ready. See what failed: {', '.join(failed)}.")


@app.command()
def node(folder: SiteFolder, port: NodePort = 9094) -> None:
    """Hospital: run the node. It connects outward only."""
    from fcpfl_app.launch import services

    services.node(folder.resolve()).exec()


@app.command()
def health(
    service: Annotated[str, typer.Argument(metavar="link|gateway|node")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")],
    port: NodePort = 9094,
) -> None:
    """Exit with 0 if that process answers on this machine, and a node is connected too."""
    from fcpfl_app.base.choices import check_choice
    from fcpfl_app.launch import services

    check_choice("service", service, ("link", "gateway", "node"))
    services.check_health(service, folder)
