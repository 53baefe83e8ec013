"""Formats rows of text as a table, for a terminal or for Markdown."""

from collections.abc import Sequence


def text_table(rows: Sequence[Sequence[str]], *, right_aligned: bool = False) -> str:
    """Return the rows as lines of aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad = str.rjust if right_aligned else str.ljust
    return "\n".join("  ".join(map(pad, row, widths)).rstrip() for row in rows)


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return a Markdown table that ends with a newline."""
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
