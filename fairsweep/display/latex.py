"""Tables as booktabs, and a document that gathers a report's tables and figures."""

import unicodedata
from collections.abc import Iterable

from fairsweep.display.table import Cell, Table

SYMBOLS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # In braces, so that they neither join into a ligature nor become an argument of `\\`.
    **{character: f"{{{character}}}" for character in "[]*-`'"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", '"': r'\texttt{"}', "–": "--", "−": "$-$"},
    **{"×": r"$\times$", "±": r"$\pm$", "→": r"$\to$", "…": r"\dots{}", "ß": r"\ss{}"},
    **{"↑": r"$\uparrow$", "↓": r"$\downarrow$", "λ": r"$\lambda$", "ε": r"$\varepsilon$"},
    **{"α": r"$\alpha$", "†": r"$^\dagger$", "‡": r"$^\ddagger$", "°": r"$^\circ$"},
    "▽": r"$\bigtriangledown$",
}
ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0308\u030a\u030c\u0327", "`'^~=\"rvc", strict=True)
)
RANKS = {1: r"\textbf", 2: r"\underline"}
# LaTeX holds only so many floats at once.
FLOATS_PER_FLUSH = 8
PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\newcommand{\fitted}[1]{\resizebox*{!}{\ifdim\totalheight>0.8\textheight 0.8\textheight\else
  \totalheight\fi}{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}}
\begin{document}"""


def escape(text: str) -> str:
    """Return text that pdfLaTeX sets as it stands. What its fonts lack shows as U+XXXX."""
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(character: str) -> str:
    if character in SYMBOLS:
        return SYMBOLS[character]
    if character.isspace():
        return " "
    if character.isascii() and character.isprintable():
        return character
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in ACCENTS:
        return f"\\{ACCENTS[accents[0]]}{{{letter}}}"
    return f"U+{ord(character):04X}"


def tabular(table: Table, caption: str) -> str:
    """Return a `tabular` that needs only booktabs, under its caption as a comment."""
    width = len(table.columns)
    lines = [f"% {escape(caption)}", f"\\begin{{tabular}}{{l{'r' * width}}}", r"\toprule"]
    if groups := table.groups():
        lines.append(_line(["", *(_spanning(count, "c", escape(name)) for name, count in groups)]))
        first = 2
        for name, count in groups:
            lines += [f"\\cmidrule(lr){{{first}-{first + count - 1}}}"] if name else []
            first += count
    labels = (table.stubs[1], *(column.label + column.sign for column in table.columns))
    lines.append(_line(map(escape, labels)))
    for block, rows in table.blocks():
        lines.append(r"\midrule")
        if block:
            lines.append(_line([_spanning(width + 1, "l", f"\\textit{{{escape(block)}}}")]))
        # The braces keep a label that starts with a bracket from the rule above it.
        lines += [_line([f"{{{escape(row.label)}}}", *map(_cell, row.cells)]) for row in rows]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def appendix(sections: Iterable[tuple[str, Iterable[tuple[str, str]]]]) -> str:
    """Return a document from sections: each a title, and its files with their captions."""
    lines = [PREAMBLE]
    for title, items in sections:
        lines.append(f"\\section{{{escape(title)}}}")
        for number, (file, caption) in enumerate(items, 1):
            parts = [f"\\caption{{{escape(caption)}}}\\smallskip", f"\\fitted{{\\input{{{file}}}}}"]
            kind = "table" if file.endswith(".tex") else "figure"
            if kind == "figure":
                parts = [f"\\fitted{{\\includegraphics{{{file}}}}}", parts[0]]
            lines += [f"\\begin{{{kind}}}[!htbp]\\centering", *parts, f"\\end{{{kind}}}"]
            lines += [r"\clearpage"] if number % FLOATS_PER_FLUSH == 0 else []
        lines.append(r"\clearpage")
    return "\n".join([*lines, r"\end{document}", ""])


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _spanning(count: int, alignment: str, text: str) -> str:
    return f"\\multicolumn{{{count}}}{{{alignment}}}{{{text}}}"


def _cell(cell: Cell) -> str:
    text = escape(cell.text)
    return (f"{RANKS[cell.rank]}{{{text}}}" if cell.rank else text) + escape(cell.marks)
