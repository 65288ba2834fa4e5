"""What both tasks say about a site when it enrols."""

from collections.abc import Iterator

from fcpfl_app.protocol.messages import DataReply


def omissions(site: DataReply) -> Iterator[str]:
    for split in site.withheld:
        yield f"{site.site}: its {split} rows come from too few speakers, and are withheld"
    for reason, count in site.left_out.items():
        yield f"{site.site}: {count} left out ({reason})"
