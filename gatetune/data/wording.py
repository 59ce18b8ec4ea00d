"""Numbers and users' names, as messages and notes give them."""

from collections.abc import Sequence

from gatetune.spec.fields import quoted

_LISTED = 12


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[object]) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(map(quoted, names[:_LISTED])) + more
