"""JSON Lines: one object a line, whose keys are the columns."""

import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gatetune.data import limits
from gatetune.data.readers.source import Notes, Source, excerpt
from gatetune.data.readers.table import (
    Origin,
    Table,
    check_cells,
    check_width,
    fold,
    lists_of,
    named_columns,
    trim,
)
from gatetune.data.readers.text import in_blocks, open_lines
from gatetune.errors import InputError
from gatetune.spec.definition import DataSpec

Record = Mapping[str, Any]
Refusal = Callable[[int, str], InputError]

_PART = r"train(ing)?|val(id(ation)?)?|dev|test"
# A file that is one array, or one object with an array for each split.
_ONE_VALUE = re.compile(rf'\s*(\{{\s*"({_PART})"\s*:\s*(?!.*\}}\s*\n\s*\{{))?\[')
_TOO_DEEP = f"is nested more deeply than the limit of {limits.JSON_DEPTH}"


class _RepeatedKeyError(ValueError):
    pass


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise _RepeatedKeyError(f"has the key {excerpt(key)} twice")
            seen.add(key)
    return record


# Numbers keep their spelling, as in a CSV file: an id of twenty digits loses none.
JSON = json.JSONDecoder(
    parse_float=str,
    parse_int=str,
    parse_constant=lambda name: None if name == "NaN" else name,
    object_pairs_hook=_without_repeats,
    strict=False,
)


def read_json_lines(source: Source, data: DataSpec) -> Table:
    with open_lines(source, data) as lines:
        head = next(in_blocks(lines), [])
        if not _ONE_VALUE.match("".join(head[:100])):
            return _table(source, data, "line", _blocks(source, chain(head, lines)))
        value = _decode(source, _whole(source, chain(head, lines)), 1)
    if isinstance(value, list):
        return _table(source, data, "item", [_numbered(value)])
    return _table_of_parts(source, data, value)


def _table_of_parts(source: Source, data: DataSpec, parts: Record) -> Table:
    """One object such as {"train": [...], "test": [...]}, whose lists hold the examples."""
    names = [name for name in parts if re.fullmatch(_PART, name) and isinstance(parts[name], list)]
    examples = chain.from_iterable(parts[name] for name in names)
    records = (each if isinstance(each, dict) else {"input": each} for each in examples)
    table = _table(source, data, "item", [_numbered(records)])
    table.notes.add(
        f"the examples of {', '.join(map(excerpt, names))} are read as one table. To keep "
        "splits apart, save each as a file of its own."
    )
    return table


def table_from_records(records: Sequence[Record], name: str, data: DataSpec) -> Table:
    """A table of values that are already in memory, such as the inputs of a prediction."""
    return _table(Source(Path(), name), data, "item", [_numbered(records)])


def _whole(source: Source, lines: Iterator[str]) -> str:
    """One JSON array has to be parsed at once, so it is held to the size of a line."""
    text = io.StringIO()
    for line in lines:
        text.write(line)
        if text.tell() > limits.LINE_CHARACTERS:
            raise source.error(
                f"is one JSON array of over {limits.LINE_CHARACTERS:,} characters. "
                "Save it as JSON Lines, with one object on each line"
            )
    return text.getvalue()


def _numbered(records: Iterable[Any]) -> dict[int, Any]:
    return dict(enumerate(records, 1))


def _blocks(source: Source, lines: Iterator[str]) -> Iterator[dict[int, Any]]:
    first = 1
    for block in in_blocks(lines):
        numbered = enumerate(block, first)
        yield {number: _decode(source, line, number) for number, line in numbered if line.strip()}
        first += len(block)


def _decode(source: Source, text: str, line: int) -> Any:
    try:
        return JSON.decode(text.rstrip().removesuffix(","))
    except json.JSONDecodeError as error:
        raise source.error(
            f"is not valid JSON: {error.msg.lower()} (character {error.colno}). "
            "JSON Lines has one whole object on each line",
            line + error.lineno - 1,
        ) from error
    except _RepeatedKeyError as error:
        raise source.error(str(error), line) from error
    except RecursionError as error:
        raise source.error(_TOO_DEEP, line) from error


def _table(source: Source, data: DataSpec, unit: str, blocks: Iterable[dict[int, Any]]) -> Table:
    origin = Origin(source, data, Notes(source), np.empty(0, np.int64), unit)
    chunks: dict[str, list[pa.Array]] = {}
    sizes: list[int] = []
    for block in filter(None, blocks):
        start = len(origin.lines)
        origin.lines = np.concatenate([origin.lines, list(block)])
        records = [_flat(origin, row, record) for row, record in enumerate(block.values(), start)]
        for key in dict.fromkeys(chain.from_iterable(records)):
            chunks.setdefault(key, [pa.nulls(size) for size in sizes])
        check_width(source, len(chunks))
        check_cells(source, len(chunks) * len(origin.lines))
        for key, parts in chunks.items():
            parts.append(texts_of([record.get(key) for record in records], _at(origin, start, key)))
        sizes.append(len(records))
    _refuse_twins(source, chunks)
    return named_columns(origin, {key: _unified(origin, key, chunks[key]) for key in chunks})


def _at(origin: Origin, start: int, key: str) -> Refusal:
    return lambda row, message: origin.error(start + row, f"{excerpt(key)} {message}")


def _flat(origin: Origin, row: int, record: Any, depth: int = 1) -> Record:
    """An object inside an object gives columns such as `user.name`."""
    if not isinstance(record, Mapping):
        raise origin.error(row, 'needs an object with names, such as {"text": "…"}')
    if dict not in map(type, record.values()):
        return record
    if depth >= limits.JSON_DEPTH:
        raise origin.error(row, _TOO_DEEP)
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            inner = _flat(origin, row, value, depth + 1)
            flat.update({f"{key}.{name}": cell for name, cell in inner.items()})
        else:
            flat[key] = value
    return flat


def _refuse_twins(source: Source, chunks: dict[str, list[pa.Array]]) -> None:
    """A key that is spelled differently in some lines would leave those cells empty."""
    spellings: dict[str, str] = {}
    for key, parts in chunks.items():
        twin = spellings.setdefault(fold(key), key)
        if twin != key and not (_present(parts) & _present(chunks[twin])).any():
            raise source.error(f"some lines say {excerpt(twin)} and others {excerpt(key)}")


def _present(parts: list[pa.Array]) -> NDArray[np.bool_]:
    return np.concatenate([np.asarray(part.is_valid()) for part in parts])


def depth_of(value: object) -> int:
    """How many lists and objects lie inside each other, counted to just past the limit."""
    depth, level = 0, [value]
    while depth <= limits.JSON_DEPTH:
        nested = [
            x.values() if isinstance(x, dict) else x for x in level if isinstance(x, list | dict)
        ]
        if not nested:
            break
        depth, level = depth + 1, list(chain.from_iterable(nested))
    return depth


def texts_of(values: list[Any], refuse: Refusal, depth: int = 1) -> pa.Array:
    """JSON values as texts, or as lists of texts. What is absent throughout has no type yet."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values))
    if kinds & {list, tuple, np.ndarray}:
        return _lists(values, refuse, depth)
    for row, value in enumerate(values if dict in kinds else ()):
        if depth + depth_of(value) > limits.JSON_DEPTH:
            raise refuse(row, _TOO_DEEP)
    try:
        return trim(pa.array(values if kinds == {str} else list(map(_text, values)), pa.string()))
    except UnicodeEncodeError:
        halves = (any("\ud800" <= c <= "\udfff" for c in _text(value)) for value in values)
        raise refuse(list(halves).index(True), "holds half of a character (\\ud800)") from None


def _lists(values: list[Any], refuse: Refusal, depth: int) -> pa.ListArray:
    lists: list[Any] = [
        [] if value is None or value == "" else value for value in map(_listed, values)
    ]
    for row, value in enumerate(lists):
        if not isinstance(value, list):
            raise refuse(row, "has single values in some places and lists in others")
        if depth >= limits.JSON_DEPTH:
            raise refuse(row, _TOO_DEEP)
    lengths = list(map(len, lists))

    def refuse_item(item: int, message: str) -> InputError:
        return refuse(int(np.searchsorted(np.cumsum(lengths), item, "right")), message)

    return lists_of(texts_of(list(chain.from_iterable(lists)), refuse_item, depth + 1), lengths)


def _listed(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


def _text(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _unified(origin: Origin, key: str, parts: list[pa.Array]) -> pa.ChunkedArray:
    """Gives the blocks in which a key was absent, or its lists empty, the type of the others."""
    kind = pa.string()
    for _ in range(max(str(part.type).count("list") for part in parts)):
        kind = pa.list_(kind)
    start = 0
    for part in parts:
        if "null" not in str(part.type) and part.type != kind:
            raise _at(origin, start, key)(0, "is nested differently in other lines")
        start += len(part)
    typed = [part.cast(kind) for part in parts]
    if kind == pa.string():
        typed = [part.fill_null("") if part.null_count else part for part in typed]
    return pa.chunked_array(typed, kind)
