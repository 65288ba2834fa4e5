"""Tables and text for LaTeX. They need the packages booktabs and graphicx."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable

from fcpfl_app.report.table import Table

_COMMANDS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*`"},  # after a line's end or a "!", they are commands
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "\u2013": "--",
    "\u2212": "$-$",
    "\u03b4": r"$\delta$",
    "\u03b5": r"$\varepsilon$",
}
# What pdflatex sets without a package: ASCII, and the accented Latin letters of its first font.
_PLAIN = (
    " -~\u00c0-\u00cf\u00d1-\u00dd\u00df-\u00ef\u00f1-\u00fd\u00ff-\u0103\u0106-\u010f\u0112-\u0117"
    "\u011a-\u0125\u0128-\u012d\u0130\u0131\u0139-\u013e\u0141-\u0148\u014c-\u0165\u0168-\u0171"
    "\u0174-\u017e\u0218-\u021b\u2018\u2019\u201c\u201d"
)
_HEADING, _PROSE = 16, 45  # letters in a line of a heading, and in a cell that is not wrapped
_FIGURE = re.compile(r"[-+<\u2212\u2013]?[\d.,]*%?( \(.*\))?")


def _sign(found: re.Match[str]) -> str:
    """XeLaTeX and LuaLaTeX take any letter. pdflatex would stop, so it shows the letter's code."""
    if (sign := found[0]) in _COMMANDS:
        return _COMMANDS[sign]
    code = f"[U+{ord(sign):04X}]"
    if not sign.isprintable():
        return f"{{{code}}}"
    return rf"{{\ifdefined\Umathchar {sign}\else{code}\fi}}"


def escape(text: str) -> str:
    plain = unicodedata.normalize("NFC", " ".join(text.split()))
    signs = re.compile(f"[{re.escape(''.join(_COMMANDS))}]|[^{_PLAIN}]")
    # Two hyphens or quotes in a row would be set as one sign.
    return "{}".join(signs.sub(_sign, part) for part in re.split(r"(?<=([-',]))(?=\1)", plain)[::2])


def paragraph(text: str) -> str:
    return textwrap.fill(escape(text), 100, break_long_words=False, break_on_hyphens=False) + "\n"


def _column(cells: list[str]) -> str:
    if max(map(len, cells), default=0) > _PROSE:
        return r"p{0.4\linewidth}"
    return "r" if all(map(_FIGURE.fullmatch, cells)) else "l"


def _row(cells: Iterable[str]) -> str:
    return "    " + " & ".join(cells) + r" \\"


def _heading(title: str, column: str) -> str:
    lines = [escape(line) for line in textwrap.wrap(title, _HEADING, break_long_words=False)]
    if len(lines) < 2:
        return "".join(lines)
    side, joined = "r" if column == "r" else "l", r" \\ ".join(lines)
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{joined}\end{{tabular}}"


def table(content: Table, caption: str) -> str:
    """A float, which shrinks only if it would not fit the page."""
    rows = content.cells
    columns = [_column([row[at] for row in rows]) for at in range(len(content.columns))]
    label = re.sub(r"[^A-Za-z0-9]+", "-", content.name)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table}[htbp]",
        r"  \centering\small",
        rf"  \caption{{{escape(f'{caption} {content.label}')}}}\label{{tab:{label}}}",
        r"  \sbox0{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{{''.join(columns)}}}",
        r"    \toprule",
        _row(map(_heading, content.columns, columns)),
        r"    \midrule",
        *(_row(map(escape, row)) for row in rows),
        r"    \bottomrule",
        r"  \end{tabular}}}%",
        r"  \ifdim\dimexpr\ht0+\dp0>.8\textheight",
        r"    \resizebox*{!}{.8\textheight}{\usebox0}\else\usebox0\fi",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def document(inputs: Iterable[str], figures: Iterable[str]) -> str:
    lines = [r"\documentclass{article}", r"\usepackage{booktabs,graphicx}", r"\begin{document}"]
    for number, name in enumerate(inputs, 1):
        lines += [rf"\input{{{name}}}", *[r"\clearpage"] * (number % 10 == 0)]  # floats queue up
    lines.append(r"\clearpage")
    for name in figures:
        size = r"width=.8\linewidth,height=.9\textheight,keepaspectratio"
        lines.append(rf"\begin{{center}}\includegraphics[{size}]{{{name}}}\end{{center}}")
    return "\n".join([*lines, r"\end{document}", ""])
