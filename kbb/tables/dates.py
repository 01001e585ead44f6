"""Dates and timestamps written as text, as seconds since 1970 in UTC."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kbb.arrays import Floats
from kbb.tables.cells import cast_or_none, matches
from kbb.tables.options import DateOrder

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]*\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?(?:[ \x{202f}]?(?P<half>[ap])m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
_DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<first>\d\d?)[-/](?P<middle>\d\d?)[-/]" + _YEAR,
    r"(?P<first>\d\d?)\.(?P<middle>\d\d?)\.(?P<year>\d{4})",
    r"(?P<first>\d\d)\.(?P<middle>\d\d)\.(?P<year>\d\d)",
    rf"(?P<day>\d\d?)\.?[- ]{_NAME}[- ]{_YEAR}",
    rf"{_NAME} (?P<day>\d\d?),? (?P<year>\d{{4}})",
)
_FORMS = (
    *(rf"^{day}(?:(?:t|,? +){_CLOCK})?$" for day in _DAYS),
    r"^(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d?)$",
    r"^(?P<month>\d\d?)[-/](?P<year>(?:19|20)\d\d)$",
    rf"^{_NAME}[- ](?P<year>\d{{4}})$",
    r"^(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])$",
    r"^q(?P<quarter>[1-4])[- ](?P<year>\d{4})$",
    r"^(?P<year>\d{4})-?w(?P<week>\d\d)$",
    rf"^{_CLOCK}$",
)
_ANY_FORM = "(?i)" + "|".join(_FORMS)
# Only in these can day and month be taken for each other.
EITHER_ORDER = r"^\d\d?[-/.]\d\d?[-/.]\d\d"

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_DAY = 86400.0


def seconds(cells: pa.Array) -> Floats:
    """Any of Arrow's temporal types, with NaN for null."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks = cells.cast(pa.int32() if pa.types.is_time32(cells.type) else pa.int64())
    return ticks.to_numpy(zero_copy_only=False) / _PER_SECOND[cells.type.unit]


def iso_times(cells: pa.Array) -> pa.Array | None:
    """The cells as timestamps, if all are in ISO 8601."""
    naive = cast_or_none(cells, pa.timestamp("us"))
    return naive if naive is not None else cast_or_none(cells, pa.timestamp("us", "UTC"))


def to_times(cells: pa.Array, order: DateOrder) -> Floats:
    """NaN where a cell is not a date or time that exists."""
    if (stamps := iso_times(cells)) is not None:
        return seconds(stamps)
    times = np.full(len(cells), np.nan)
    unread = np.flatnonzero(matches(cells, _ANY_FORM))
    for form in _FORMS:
        if not len(unread):
            break
        parts = pc.extract_regex(pc.utf8_lower(cells.take(unread)), form)
        found = parts.is_valid().to_numpy(zero_copy_only=False)
        fields = pa.RecordBatch.from_struct_array(parts.filter(found))
        times[unread[found]] = _days(fields, order) * _DAY + _clock(fields)
        unread = unread[~found]
    return times


def from_digits(numbers: Floats) -> Floats | None:
    """Whole numbers such as 20240131 or 202401 as times, if all that are not NaN are such dates."""
    known = numbers[~np.isnan(numbers)]
    if not len(known) or not 190001 <= known.min() <= known.max() < 21000000 or (known % 1).any():
        return None
    months, day = np.divmod(known.astype(np.int64), 100) if known.max() > 210000 else (known.astype(np.int64), 1)
    year, month = np.divmod(months, 100)
    fields = pa.record_batch({"year": year, "month": month, "day": day + 0 * year})
    times = np.full(len(numbers), np.nan)
    times[~np.isnan(numbers)] = days = _days(fields, "day_first") * _DAY
    return times if year.min() >= 1900 and not np.isnan(days).any() else None


def _field(fields: pa.RecordBatch, name: str, default: float) -> Floats:
    if name not in fields.schema.names:
        return np.full(len(fields), default)
    if pa.types.is_integer(fields[name].type):
        return fields[name].to_numpy()
    text = pc.if_else(pc.equal(fields[name], ""), str(default), fields[name])
    return pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy()


def _days(fields: pa.RecordBatch, order: DateOrder) -> Floats:
    names = fields.schema.names
    year = _field(fields, "year", 1970)
    year = np.select([year < 69, year < 100], [year + 2000, year + 1900], year)
    month, day = _field(fields, "month", 1), _field(fields, "day", 1)
    if "first" in names:
        first, middle = _field(fields, "first", 1), _field(fields, "middle", 1)
        day, month = (first, middle) if order == "day_first" else (middle, first)
    if "name" in names:
        month = pc.index_in(fields["name"], pa.array(_MONTHS)).to_numpy() + 1
    if "quarter" in names:
        month = 3 * _field(fields, "quarter", 1) - 2
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start, end = (edge.astype("datetime64[D]").astype(np.int64) for edge in (months, months + 1))
    if "week" in names:
        # ISO week 1 holds 4 January, and day 0 was a Thursday.
        return start + 3 - (start + 6) % 7 + 7 * (_field(fields, "week", 1) - 1)
    exists = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start)
    return np.where(exists, start + day - 1, np.nan)


def _clock(fields: pa.RecordBatch) -> Floats:
    if "hour" not in fields.schema.names:
        return np.zeros(len(fields))
    hour, minute, second = (_field(fields, name, 0) for name in ("hour", "minute", "second"))
    hour = np.where(matches(fields["half"], "."), hour % 12 + 12 * matches(fields["half"], "p"), hour)
    zone = 3600 * _field(fields, "zone_hour", 0) + 60 * _field(fields, "zone_minute", 0)
    clock = 3600 * hour + 60 * minute + second - np.where(matches(fields["sign"], "-"), -zone, zone)
    return np.where((minute < 60) & (second < 61), clock, np.nan)
