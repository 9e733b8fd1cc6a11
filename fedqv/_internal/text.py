"""Bytes to text, for every file that people write."""

import chardet

# Another code page is read as Windows' Western one. That garbles names, but keeps them apart.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def encoding_of(content: bytes) -> str | None:
    """None if it is not text.

    >>> "café".encode("cp1252").decode(encoding_of("café".encode("cp1252")))
    'café'
    """
    return chardet.detect(content, max_bytes=max(1, len(content)), include_encodings=_ENCODINGS)["encoding"]
