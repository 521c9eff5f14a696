"""Times: ISO text, epoch numbers, and dates as spreadsheets write them."""

import re
from collections.abc import Callable
from datetime import date
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from streameval._time import DAY, LATEST, MISSING, SECOND, now_micros, read_times
from streameval.sources._values.columns import Conventions
from streameval.sources._values.common import (
    Problems,
    Read,
    each_value,
    is_text,
    rows_where,
    tidy,
    try_cast,
)
from streameval.sources._values.errors import quoted

TIME_TYPE = pa.timestamp("us", "UTC")

_EPOCH = date(1970, 1, 1).toordinal()
_EARLIEST = (date(1900, 1, 1).toordinal() - _EPOCH) * DAY
# Read as epoch numbers, 2025, 202501, 45658, 31122025 and 251231130500 all fall before this.
_FIRST_EPOCH = (date(1980, 1, 1).toordinal() - _EPOCH) * 86_400
_EXCEL_EPOCH = 25_569
_FAR = 2**60  # microseconds; out of range, and yet safe to add an offset to
_NANOS_IN = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905

_NUMBER = r"^[+-]?\d+([.,]\d*)?([eE][+-]?\d+)?$"
_COMPACT_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_COMPACT = rf"^({_COMPACT_DATE})(?:[T _]?([0-2]\d)([0-5]\d)([0-5]\d)?)?([.,Z+-].*)?$"
# Dates, clocks and zones repeat, so each part is parsed once for each distinct value.
_PARTS = (
    r"(?i)^(?:[a-z]{3,9},? )??(?P<date>\d{8}|\w{1,9}[-/. ]+\w{1,9}[-/., ]+\d{1,4})"
    r"(?:[T ,_:]+(?P<clock>\d\d?:\d\d(?::\d\d)?)(?:[.,](?P<fraction>\d+))?\s*(?P<half>[ap]m)?)?"
    r"\s*(?P<zone>[a-z]{0,5}\s*(?:[+-]\d\d?(?::?\d\d)?)?)(?: UTC|\[[\w/+-]+\])?$"
)
_NOT_A_TIME = "is not a time. Write ISO 8601, as in 2025-12-31T23:59:00Z, or epoch seconds."


class TimeReader:
    """Reads the times of one file, all of whose columns share an order of day and month."""

    def __init__(self, conventions: Conventions) -> None:
        self.date_order = conventions.date_order
        self.look_ahead: Callable[[], str | None] | None = None
        self.cast: pa.DataType | None = None  # by which Arrow last read a whole column of text
        self._timezone = conventions.timezone or "UTC"
        self._unit = conventions.time_unit

    def __call__(self, array: pa.Array) -> Read:
        micros, problems = self._read(array)
        latest = now_micros() + DAY
        extremes = pc.min_max(micros).as_py()
        if extremes["max"] is not None and (
            extremes["max"] > latest or extremes["min"] < _EARLIEST
        ):
            for row in rows_where(pc.or_(pc.greater(micros, latest), pc.less(micros, _EARLIEST))):
                when = "over a day from now" if micros[row].as_py() > latest else "before 1900"
                value = array[row : row + 1].cast(pa.string())[0].as_py()
                problems[row] = (
                    f"{quoted(value)} is {when}. Correct it, or the clock that wrote it."
                )
        return micros.cast(TIME_TYPE), problems

    def _read(self, array: pa.Array) -> Read:
        if pa.types.is_temporal(array.type):
            return self._typed(array), {}
        if pa.types.is_integer(array.type) and self._is_plain_epoch(array):
            return self._epoch(array.cast(pa.int64())), {}
        if pa.types.is_float64(array.type) and self._is_plain_epoch(array):
            scale = _nanos_in_unit(pc.max(array).as_py()) / 1000
            if not pc.is_nan(array).true_count:
                return pc.round(pc.multiply(array, scale)).cast(pa.int64(), safe=False), {}
        text = array if is_text(array) else array.cast(pa.string())
        if (micros := self._uniform(text)) is not None:
            return micros, {}
        text = tidy(text)
        if (micros := self._uniform(text)) is not None:
            return micros, {}
        micros, problems = self._mixed(text)
        return micros, {row: f"{quoted(text[row].as_py())} {why}" for row, why in problems.items()}

    def _uniform(self, text: pa.Array) -> pa.Array | None:
        """The quick way, for a column in one of the forms that Arrow parses itself."""
        for target in (TIME_TYPE, pa.timestamp("us"), pa.timestamp("ns", "UTC")):
            if (times := try_cast(text, target)) is not None:
                self.cast = target if text.null_count < len(text) else self.cast
                return self._typed(times)
        whole = try_cast(text, pa.int64())
        if whole is None or not self._is_plain_epoch(whole) or pc.starts_with(text, "0").true_count:
            return None
        return self._epoch(whole)

    def _typed(self, times: pa.Array) -> pa.Array:
        kind = times.type
        ticks = times.view(pa.int32() if kind == pa.date32() else pa.int64()).cast(pa.int64())
        unit = getattr(kind, "unit", "ms")
        if unit == "ns":
            micros = pc.divide(ticks, 1000)
        elif unit == "us":
            micros = ticks
        else:  # Arrow's own cast would wrap a huge value around into range
            scale = DAY if kind == pa.date32() else _NANOS_IN[unit] // 1000
            ticks = pc.min_element_wise(ticks, _FAR // scale, skip_nulls=False)
            ticks = pc.max_element_wise(ticks, -_FAR // scale, skip_nulls=False)
            micros = pc.multiply(ticks, scale)
        return micros if getattr(kind, "tz", None) else self._from_local(micros)

    def _from_local(self, micros: pa.Array) -> pa.Array:
        if self._timezone == "UTC":
            return micros
        wall = micros.fill_null(MISSING).to_numpy().view("datetime64[us]")
        instants, _ = read_times(wall, self._timezone)
        # What is out of range there keeps its value, to be refused in our own words.
        return pc.coalesce(pa.array(instants, mask=instants == MISSING), micros)

    def _is_plain_epoch(self, whole: pa.Array) -> bool:
        """Whether all numbers are in one unit, and none might be a date like 20251231."""
        low, high = pc.min_max(whole).as_py().values()
        if low is None or self._unit is not None:
            return False
        return any(_FIRST_EPOCH * n <= low <= high < 9 * 10**9 * n for n in _NANOS_IN.values())

    def _epoch(self, whole: pa.Array) -> pa.Array:
        nanos = _nanos_in_unit(pc.max(whole).as_py())
        return pc.multiply(whole, nanos // 1000) if nanos > 1 else pc.divide(whole, 1000)

    def _mixed(self, text: pa.Array) -> Read:
        numeric = pc.match_substring_regex(text, _NUMBER)
        if self._unit is None:
            numeric = pc.and_not(numeric, pc.match_substring_regex(text, _COMPACT))
        digits = pc.if_else(numeric, text, None)
        numbers, problems = each_value(digits, self._number, pa.int64())
        if self._unit == "excel":
            numbers = self._from_local(numbers)
        written, more = self._written(pc.if_else(numeric, None, text))
        return pc.coalesce(numbers, written), problems | more

    def _number(self, text: str) -> int:
        number = float(text.replace(",", "."))
        if not abs(number) < 1e19:
            raise ValueError(_NOT_A_TIME)
        if self._unit == "excel":
            micros = round((number - _EXCEL_EPOCH) * 86_400) * SECOND
        else:
            nanos = _NANOS_IN[self._unit] if self._unit else _nanos_in_unit(number)
            if self._unit is None and (number * nanos < _FIRST_EPOCH * 1e9 or text[0] == "0"):
                raise ValueError(
                    "is no epoch time since 1980, and may be a date or a day number. Write "
                    "ISO 8601, or say what it counts with --time-unit s or --time-unit excel."
                )
            exact = text.isdigit()
            micros = int(text) * nanos // 1000 if exact else round(number * (nanos / 1000))
        return max(-_FAR, min(micros, _FAR))

    def _written(self, text: pa.Array) -> Read:
        if text.null_count == len(text):
            return pa.nulls(len(text), pa.int64()), {}
        parts = _split(text)
        if self.date_order is None:
            self.date_order = _order_of(parts["date"])
        days, problems = each_value(parts["date"], self._day, pa.int64())
        clock = pc.binary_join_element_wise(parts["clock"], parts["half"], " ")
        clocks, clock_problems = each_value(clock, _clock_micros, pa.int64())
        offsets, zone_problems = each_value(parts["zone"], _offset_micros, pa.int64())
        digits = pc.utf8_slice_codeunits(pc.utf8_rpad(parts["fraction"], 6, "0"), 0, 6)
        local = pc.add(pc.add(days, clocks), digits.cast(pa.int64()))
        micros = pc.coalesce(pc.subtract(local, offsets), self._from_local(local))
        unread: Problems = dict.fromkeys(
            rows_where(pc.and_(text.is_valid(), parts["date"].is_null())), _NOT_A_TIME
        )
        return micros, unread | zone_problems | clock_problems | problems

    def _day(self, text: str) -> int:
        fields = re.split(r"[-/., ]+", text.lower())
        names = [field for field in fields if field[:3] in _MONTHS]
        if len(fields) == 1:
            year, month, day = text[:4], text[4:6], text[6:]
        elif names:
            day, year = (field for field in fields if field is not names[0])
            if len(day) == 4:
                day, year = year, day
            month = str(_MONTHS.index(names[0][:3]) + 1)
        elif len(fields[0]) == 4:
            year, month, day = fields
        else:
            day, month, year = fields
            if day.lstrip("0") != month.lstrip("0") and self._order_for(text) == "mdy":
                day, month = month, day
        try:
            century = 0 if len(year) > 2 else 2000 if int(year) < 69 else 1900
            return (date(century + int(year), int(month), int(day)).toordinal() - _EPOCH) * DAY
        except (ValueError, OverflowError):
            raise ValueError(
                f"is no date with day {day}, month {month} and year {year}. "
                "Correct it, or set --date-order dmy or mdy."
            ) from None

    def _order_for(self, text: str) -> str:
        if self.date_order is None and "." in text:
            return "dmy"  # nobody puts the month first between dots
        if self.date_order is None and self.look_ahead is not None:
            self.date_order, self.look_ahead = self.look_ahead(), None
        if self.date_order is None:
            raise ValueError(
                "does not show which is the day and which the month. "
                "Say so with --date-order dmy or --date-order mdy."
            )
        return self.date_order


def read_time(text: str, conventions: Conventions) -> int:
    """One time as a log might write it, but perhaps in the future; in microseconds."""
    micros, problems = TimeReader(conventions)._read(pa.array([text]))
    if problems:
        raise ValueError(problems[0])
    if not micros[0].is_valid or not _EARLIEST <= micros[0].as_py() <= LATEST:
        raise ValueError(f"{quoted(text)} {_NOT_A_TIME}")
    return int(micros[0].as_py())


def date_order_in(array: pa.Array) -> str | None:
    """The order of day and month, where some date in the column, like 31/12/2025, settles it."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    return _order_of(_split(tidy(array))["date"]) if is_text(array) else None


def _order_of(dates: pa.Array) -> str | None:
    for text in dates.unique().drop_null().to_pylist():
        if match := re.match(r"(\d\d?)\D+(\d\d?)\D", text):
            first, second = int(match[1]), int(match[2])
            if min(first, second) <= 12 < max(first, second) <= 31:
                return "dmy" if first > 12 else "mdy"
    return None


def _split(text: pa.Array) -> dict[str, pa.Array]:
    if pc.match_substring_regex(text, r"^\d{8}.{4}").true_count:
        compact = r"^(\d{8})[T _]?(\d\d)(\d\d)"
        text = pc.replace_substring_regex(text, compact + r"(\d\d)", r"\1T\2:\3:\4")
        text = pc.replace_substring_regex(text, compact, r"\1T\2:\3")
    parts = pc.extract_regex(pc.replace_substring(text, "\u202f", " "), _PARTS)
    return dict(zip((field.name for field in parts.type), parts.flatten(), strict=True))


def _nanos_in_unit(number: float) -> int:
    """Seconds to nanoseconds, by size: from 1973 to 5138 the four do not overlap."""
    size = abs(number)
    return 10**9 if size < 1e11 else 10**6 if size < 1e14 else 10**3 if size < 1e17 else 1


@lru_cache(maxsize=100_000)
def _clock_micros(text: str) -> int:
    clock, _, half = text.lower().partition(" ")
    hour, minute, second = ([int(part or 0) for part in clock.split(":")] + [0, 0])[:3]
    if hour > (12 if half else 23) or minute > 59 or second > 60:
        raise ValueError("is no time of day. Correct the value.")
    if half:
        hour = hour % 12 + (12 if half == "pm" else 0)
    return (hour * 3600 + minute * 60 + min(second, 59)) * SECOND


def _offset_micros(text: str) -> int | None:
    if not text:
        return None
    match = re.fullmatch(r"(?:z|utc|gmt)?\s*(?:([+-])([01]?\d):?([0-5]\d)?)?", text.lower())
    if match is None:
        raise ValueError(
            f"names its zone as {text!r}, which is not the same everywhere. "
            "Write an offset like +01:00, or drop the name and set --timezone."
        )
    minutes = int(match[2] or 0) * 60 + int(match[3] or 0)
    return (-minutes if match[1] == "-" else minutes) * 60 * SECOND
