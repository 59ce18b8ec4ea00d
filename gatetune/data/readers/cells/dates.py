"""The spellings of a date and a time of day, taken apart into numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Parts = dict[str, NDArray[np.float64]]

# How each month's name starts in English, German, French, Spanish, Italian, Portuguese and Dutch.
_MONTH_NAMES = (
    "jan jän ene gen",
    "feb fév fev",
    "mar mär mrz mrt maa",
    "apr avr abr",
    "may mai mag mei",
    "jun juin giu",
    "jul juil lug",
    "aug aoû aou ago",
    "sep set",
    "oct okt ott out",
    "nov",
    "dec dez déc dic",
)
_MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}

_YEAR = r"(?P<year>[12]\d{3})"
_ANY_YEAR = r"(?P<year>[12]\d{3}|\d\d)"
_NAME = rf"(?P<month>{'|'.join(_MONTHS)})\pL*\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_CLOCK = (
    r"(?:(?:t|,? +|_)(?P<hour>\d\d?)"
    r"(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)?(?:(?P<zone_hours>[-+]\d\d?):?(?P<zone_minutes>\d\d)?)?)?"
)
# `left` and `right` are the day and the month, in an order that the whole column decides.
_SPELLINGS = [
    f"^{spelling}$"
    for spelling in (
        rf"{_YEAR}[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)日?{_CLOCK}",
        rf"{_WEEKDAY}(?P<left>\d\d?)[-/.] ?(?P<right>\d\d?)[-/.] ?{_ANY_YEAR}{_CLOCK}",
        rf"{_YEAR}(?P<month>[01]\d)(?P<day>[0-3]\d){_CLOCK}",
        rf"{_YEAR}(?P<month>[01]\d)(?P<day>[0-3]\d)(?P<hour>\d\d)(?P<minute>\d\d)(?P<second>\d\d)?",
        r"(?P<year>19\d\d|20\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)(?P<hour>\d\d)",
        rf"{_YEAR}[-/m年](?P<month>\d\d?)月?",
        rf"{_YEAR}(?P<month>[01]\d)",
        rf"(?P<month>\d\d?)[-/]{_YEAR}",
        rf"{_WEEKDAY}{_DAY}[-/ ]?{_NAME}[-/, ]*{_ANY_YEAR}{_CLOCK}",
        rf"{_WEEKDAY}{_NAME}[-/ ]+{_DAY}[-/, ]+{_ANY_YEAR}{_CLOCK}",
        rf"{_WEEKDAY}{_NAME} +{_DAY}{_CLOCK} +{_YEAR}",
        rf"{_NAME}[-/, ]*{_ANY_YEAR}",
        rf"{_YEAR}[-/ ]{_NAME}(?:[-/ ]{_DAY}{_CLOCK})?",
        rf"{_YEAR}[-/ ]?q(?P<quarter>[1-4])",
        rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
        rf"{_YEAR}-?w(?P<week>[0-5]\d)",
    )
]
_ONE_SECOND = 1_000_000


def take_apart(texts: pa.Array) -> Parts:
    """The numbers in each text. NaN is a part that it lacks: the year, if it is not a date."""
    parts = {"year": np.full(len(texts), np.nan)}
    rest, rows = pc.utf8_lower(texts), np.arange(len(texts))
    for spelling in _SPELLINGS:
        if not len(rest):
            break
        matched = np.asarray(pc.match_substring_regex(rest, spelling))
        if matched.any():
            found = pc.extract_regex(rest.filter(matched), spelling)
            for field in found.type:
                values = parts.setdefault(field.name, np.full(len(texts), np.nan))
                values[rows[matched]] = _number(field.name, found.field(field.name))
            rest, rows = rest.filter(~matched), rows[~matched]
    return parts


def month_numbers(names: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    """The month that each text names, or NaN."""
    starts = pc.struct_field(pc.extract_regex(pc.utf8_lower(names), f"^{_NAME}$"), "month")
    months = pa.array(_MONTHS.values(), pa.float64()).take(
        pc.index_in(starts, pa.array(_MONTHS.keys()))
    )
    return np.asarray(months, np.float64)


def _number(name: str, texts: pa.Array) -> NDArray[np.float64]:
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    if name == "half":
        texts = pc.if_else(pc.equal(texts, "p"), 12, 0)
    elif name == "utc":
        texts = pc.multiply(pc.binary_length(texts), 0)
    elif name == "month" and not texts[0].as_py().isdigit():
        return month_numbers(texts)
    elif name == "second":
        texts = pc.replace_substring(texts, ",", ".")
    return np.asarray(texts.cast(pa.float64()), np.float64)


def put_together(parts: Parts, day_first: bool = True) -> NDArray[np.datetime64]:
    """The local times, with NaT for what no calendar has, such as 30 February."""

    def part(name: str) -> NDArray[np.float64]:
        return parts.get(name, np.full(len(parts["year"]), np.nan))

    def first_of(*choices: NDArray[np.float64] | float) -> NDArray[np.float64]:
        value = np.asarray(choices[0])
        for choice in choices[1:]:
            value = np.where(np.isnan(value), choice, value)
        return value

    year = first_of(part("year"), -1)
    year = np.where((year >= 0) & (year < 100), year + np.where(year < 69, 2000, 1900), year)
    day_side, month_side = ("left", "right") if day_first else ("right", "left")
    month = first_of(part("month"), part(month_side), 3 * part("quarter") - 2, 1)
    day = first_of(part("day"), part(day_side), 1)
    hour = first_of(part("hour") % 12 + part("half"), part("hour"), 0)
    minute, second = first_of(part("minute"), 0), first_of(part("second"), 0)

    sound = (year >= 1000) & (year < 3000) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    sound &= first_of(part("week"), 1) <= 53
    sound &= (hour >= 0) & (hour <= 24) & (minute >= 0) & (minute < 60) & (abs(second) <= 60)
    months = ((year - 1970) * 12 + month - 1) * sound
    months = months.astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + ((day - 1) * sound).astype(np.int64)
    sound &= days.astype("datetime64[M]") == months
    if "week" in parts:
        # An ISO year's first week is the one with 4 January in it.
        mondays = np.busday_offset(days + 3, 0, "backward", weekmask="Mon")
        weeks = (first_of(part("week"), 1) - 1).astype(np.int64)
        days = np.where(np.isnan(part("week")), days, mondays + 7 * weeks)
    clock = np.rint(((hour * 60 + minute) * 60 + second) * sound * _ONE_SECOND).astype(np.int64)
    return np.where(sound, days.astype("datetime64[us]") + clock, np.datetime64("NaT", "us"))


def zone_minutes(parts: Parts) -> NDArray[np.float64]:
    """How far each time is ahead of UTC, or NaN if it does not say."""
    absent = np.full(len(parts["year"]), np.nan)
    hours = parts.get("zone_hours", absent)
    minutes = 60 * hours + np.copysign(np.nan_to_num(parts.get("zone_minutes", absent)), hours)
    return np.where(np.isnan(hours), parts.get("utc", absent), minutes)
