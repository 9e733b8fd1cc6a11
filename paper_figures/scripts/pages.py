"""Refreshing the generated blocks of a Markdown page."""

import re
from collections.abc import Mapping
from pathlib import Path

from fedqv.reporting.tables import Table

_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refreshed(page: Path, tables: Mapping[str, Table]) -> str:
    """The page's text, with the named table inside each `<!-- generated: NAME -->` ... `<!-- end -->`."""
    text = page.read_text(encoding="utf-8")
    return _BLOCK.sub(lambda block: f"{block[1]}\n{tables[block[2]].markdown()}\n{block[3]}", text)
