"""Rows whose `language` cell is not the run's language."""

from collections import Counter
from collections.abc import Iterable

from fcpfl_app.corpus import languages
from fcpfl_app.corpus.manifest import Row

_NO_CODE = "something that is no language code"


def others(rows: Iterable[Row], language: str | None) -> list[Row]:
    """They are still used, since a manifest's own `language` column may mean the mother tongue."""
    if language is None or (own := languages.base(language)) == languages.UNNAMED:
        return []
    return [row for row in rows if row.language not in ("", languages.UNNAMED) and _of(row) != own]


def warning(rows: Iterable[Row], language: str | None) -> str | None:
    if not (found := others(rows, language)):
        return None
    counts = ", ".join(f"{n} as {name}" for name, n in Counter(map(_of, found)).most_common(5))
    return (
        f"The speech is taken for {language}, but the language column marks {len(found)} of the "
        f"rows otherwise ({counts}). The first is {found[0].where}. Set language, or remove those "
        "rows, or correct their cells to a code such as en."
    )


def _of(row: Row) -> str:
    code = languages.named(row.language)
    return languages.base(code) if code else _NO_CODE
