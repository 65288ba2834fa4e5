"""The page for a data-protection officer. What leaves is read from the messages themselves."""

from fcpfl_app.base.files import shipped
from fcpfl_app.protocol.catalogue import REPLIES, REQUESTS
from fcpfl_app.protocol.messages import VERSION, Reply, Request

_HEADINGS: dict[frozenset[str | None], str] = {
    frozenset({"asr"}): "In a study of speech recognition",
    frozenset({"screening"}): "In a screening study",
}


def _heading(reply: type[Reply]) -> str:
    asked_by = (kind for kind in REQUESTS if kind.reply is reply)
    tasks = frozenset(kind.task for kind in asked_by if issubclass(kind, Request))
    return _HEADINGS.get(tasks, "In any study")


def page() -> str:
    lists: dict[str, list[str]] = {}
    for reply in REPLIES:
        lists.setdefault(_heading(reply), []).append(f"- `{reply.wire_name}`: {reply.discloses}.")
    sections = (f"**{heading}:**\n\n" + "\n".join(lines) for heading, lines in lists.items())
    template = shipped("data-protection.template.md").read_text(encoding="utf-8")
    return template.format(version=VERSION, replies="\n\n".join(sections))


if __name__ == "__main__":
    print(page(), end="")
