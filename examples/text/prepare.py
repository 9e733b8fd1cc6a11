"""Writes lines.npz: lines of prose from four packages of Python's standard library, as word ids.

Replace `labelled_lines` with your own texts and labels.
"""

import re
import sysconfig
from collections import Counter
from pathlib import Path

import numpy as np

WORDS, LENGTH = 2000, 12
PADDING, UNKNOWN = 0, 1


def labelled_lines() -> dict[str, str]:
    library = Path(sysconfig.get_path("stdlib"))
    return {
        line: package
        for package in ("asyncio", "email", "http", "logging")
        for file in sorted((library / package).glob("*.py"))
        for line in file.read_text(encoding="utf-8").splitlines()
        if re.fullmatch(r"\s*(# )?([A-Za-z]+[,.]? +){5,}\S+", line)
    }


def main() -> None:
    lines = labelled_lines()
    texts = [re.findall(r"[a-z]+", line.lower())[:LENGTH] for line in lines]
    common = Counter(word for text in texts for word in text).most_common(WORDS - 2)
    ids = {word: number for number, (word, _) in enumerate(common, start=2)}
    x = [[ids.get(word, UNKNOWN) for word in text] + [PADDING] * (LENGTH - len(text)) for text in texts]
    np.savez("lines.npz", x=x, y=list(lines.values()))


if __name__ == "__main__":
    main()
