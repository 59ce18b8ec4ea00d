"""The tasks that a table could serve, each with the columns that it would most likely use."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, combinations, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gatetune.data.examples.columns import (
    TARGET_NAME,
    choose_columns,
    find_all,
    free_columns,
    repeats_values,
)
from gatetune.data.inputs.sentences import could_be_tags
from gatetune.data.readers import Column, Table, find_time_columns, kind_of, to_lists
from gatetune.data.readers.cells.lists import nesting_of
from gatetune.data.readers.table import as_text
from gatetune.errors import InputError

Keys = dict[str, Any]

_MOST_NUMBERED_CLASSES = 20
_MOST_NAMED = 200
_LONGEST_NAME = 200
_CANDIDATES = 10
# Names and dates can have equally many words too, but not as many as sentences have.
_SENTENCE_ITEMS = {"list": 2, "text": 5}


def guess_studies(table: Table) -> dict[str, Keys]:
    """For each task, the `data` keys that choose its columns. The likeliest task comes first."""
    guesses = {}
    for task, guess in _GUESSERS.items():
        with suppress(InputError):  # the task would refuse the file as well
            if (keys := guess(table)) is not None:
                guesses[task] = keys
    classify, regress, forecast = (guesses.get(t, {}) for t in ("classify", "regress", "forecast"))
    if classify and classify["target"] == regress.get("target"):
        target = table.column(classify["target"][0], "data.target")
        guesses = guesses if _has_few_whole_numbers(target) else _with_last(guesses, "classify")
    others = (c for c in table.columns if key_of(c, table) not in forecast.get("series", ()))
    if not forecast.get("time") or any(map(_is_example, others)):
        guesses = _with_last(guesses, "forecast")
    return guesses


def key_of(column: Column, table: Table) -> str | int:
    """How a study names the column."""
    with suppress(InputError):  # another column has the same name
        if column.named and len(column.name) <= _LONGEST_NAME and table.find(column.name):
            return column.name
    return column.position


def _keys(table: Table, **columns: Sequence[Column]) -> Keys:
    """Too many columns to name are left to the task, which takes all that it can read."""
    return {
        name: [key_of(column, table) for column in chosen]
        for name, chosen in columns.items()
        if 0 < len(chosen) <= _MOST_NAMED
    }


def _with_last(guesses: dict[str, Keys], task: str) -> dict[str, Keys]:
    return dict(sorted(guesses.items(), key=lambda guess: guess[0] == task))


def _tag(table: Table) -> Keys | None:
    """Two columns whose cells have equally many items."""
    sizes = {column: _sizes(column) for column in table.columns[:_CANDIDATES]}
    for words in table.default_inputs or sizes:
        if max(sizes.get(words) or [0]) >= _SENTENCE_ITEMS.get(kind_of(words), math.inf):
            tags = [c for c in sizes if c is not words and sizes[c] == sizes[words]]
            if tags and (table.default_target or any(map(could_be_tags, tags))):
                target = table.default_target or _likeliest(list(filter(could_be_tags, tags)))
                return _keys(table, input=[words], target=[target])
    return None


def _sizes(column: Column) -> list[int]:
    with suppress(InputError):
        return list(to_lists(replace(column, cells=column.cells[:100])).lengths[0])
    return []


def _next_items(table: Table) -> Keys | None:
    if table.default_inputs:
        return None
    nested = [c for c in table.columns if kind_of(c) in ("list", "series") and nesting_of(c) == 2]
    # Numbers with fractions are the channels of a series, and no items.
    items = [c for c in nested if kind_of(c) == "list" or not _has_fractions(c.sample())]
    return _keys(table, input=items[:1]) or None


def _classify(table: Table) -> Keys | None:
    return _input_and_target(table, _holds_classes)


def _regress(table: Table) -> Keys | None:
    return _input_and_target(table, lambda column: kind_of(column) == "number")


def _input_and_target(table: Table, fits: Callable[[Column], bool]) -> Keys | None:
    """What the task would choose itself, else the longest text and the last column that fits."""
    try:
        keys, target_key = choose_columns(table, table.data, fits)
        inputs, target = find_all(keys, table, "data.input"), target_key.find(table, "data.target")
    except InputError:
        free = free_columns(table, [])
        targets = [c for c in free if fits(c) and not _is_example(c)]
        if not targets:
            return None
        target = _likeliest(targets)
        others = [column for column in free if column is not target]
        inputs = sorted(filter(_is_example, others), key=lambda column: column.cells.nbytes)[-1:]
        if not inputs and len(others) > 3 and all(kind_of(c) == "number" for c in others):
            inputs = others
    # A single number or date is no sequence.
    is_sequence = len(inputs) > 1 or any(kind_of(c) not in ("number", "time") for c in inputs)
    if not is_sequence or not fits(target):
        return None
    return _keys(table, input=inputs if inputs != table.default_inputs else [], target=[target])


def _forecast(table: Table) -> Keys | None:
    time = [c for c in find_time_columns(table) if kind_of(c) in ("time", "number", "text")]
    if table.default_target or not (time or all(kind_of(c) == "number" for c in table.columns)):
        return None
    series = _series_columns(table, time) if time else []
    if series is None:
        return None
    numbers = [c for c in free_columns(table, time + series) if kind_of(c) == "number"]
    amounts = [column for column in numbers if not _has_few_whole_numbers(column)] or numbers
    if not amounts:
        return None
    return _keys(table, time=time, series=series, target=[_likeliest(amounts)])


def _series_columns(table: Table, time: list[Column]) -> list[Column] | None:
    """The fewest columns that tell apart the rows of one time. None if there are no such."""
    others = [c for c in table.columns if c not in time and kind_of(c) in ("text", "number")]
    others.sort(key=lambda column: kind_of(column) != "text")
    codes = list(islice(filter(_holds_classes, others), _CANDIDATES))
    rows = pa.table({str(c.position): c.cells for c in time + codes})
    rows = rows.filter(pc.is_in(time[0].cells, time[0].sample()[:: max(len(table) // 10_000, 1)]))

    def tell_apart(columns: Sequence[Column]) -> bool:
        names = [str(column.position) for column in (*time, *columns)]
        return len(rows.group_by(names).aggregate([])) == len(rows)

    choices = chain.from_iterable(combinations(codes, size) for size in range(4))
    return next((list(choice) for choice in choices if tell_apart(choice)), None)


def _likeliest(targets: list[Column]) -> Column:
    return next((column for column in targets if TARGET_NAME.fullmatch(column.name)), targets[-1])


def _holds_classes(column: Column) -> bool:
    kind = kind_of(column)
    fits = kind == "text" or (kind == "number" and _has_few_whole_numbers(column, len(column)))
    return fits and 1 < len(pc.unique(column.cells)) <= max(len(column) / 2, 2)


def _has_few_whole_numbers(column: Column, most: int = _MOST_NUMBERED_CLASSES) -> bool:
    values = pc.unique(column.cells)
    return len(values) <= most and not _has_fractions(values)


def _has_fractions(cells: pa.Array) -> bool:
    return bool(pc.match_substring_regex(as_text(cells), r"\.\d*[1-9]|^-?\d+,\d*[1-9]").true_count)


def _is_example(column: Column) -> bool:
    """Whether each cell is a sequence of its own: a list, or a text that is no category."""
    kind = kind_of(column)
    return kind in ("list", "series") or (kind == "text" and not repeats_values(column))


_GUESSERS = {
    "tag": _tag,
    "forecast": _forecast,
    "classify": _classify,
    "regress": _regress,
    "next_items": _next_items,
}
