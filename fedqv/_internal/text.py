"""Text in files that people write and open."""

FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")

# Another code page is read as Windows' Western one. That garbles names, but keeps them apart.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def encoding_of(content: bytes) -> str | None:
    """None if it is not text.

    >>> "café".encode("cp1252").decode(encoding_of("café".encode("cp1252")))
    'café'
    """
    import chardet

    return chardet.detect(content, max_bytes=max(1, len(content)), include_encodings=_ENCODINGS)["encoding"]


def no_formula(text: str) -> str:
    """With an apostrophe in front, if a spreadsheet would run it."""
    return f"'{text}" if text.startswith(FORMULA_SIGNS) else text
