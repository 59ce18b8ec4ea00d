"""The encoding of a user's text, be it a study or its data."""

WESTERN = "cp1252"
# Given more code pages than this one, the detector takes Western tables for Cyrillic or Chinese.
_CANDIDATES = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", WESTERN)


def encoding_of(content: bytes) -> str | None:
    """None if it is not text in Unicode or Windows-1252. It may end within a character."""
    from chardet import detect

    found = detect(
        content, include_encodings=_CANDIDATES, compat_names=False, no_match_encoding=None
    )["encoding"]
    return "utf-8" if found == "ascii" else found
