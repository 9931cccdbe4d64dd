"""Times as files write them, turned into UTC. What cannot be read becomes null; what is ambiguous is refused."""

import polars as pl

from cassim.model.errors import CassimError
from cassim.pipeline.read.options import Options
from cassim.pipeline.tables import TIME

API_FORMATS = ("%Y-%m-%dT%H:%M:%S%.fZ", "%a %b %d %H:%M:%S %z %Y")
DAY_FORMATS = ("%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%a-%d-%b-%Y")
STAMP = (
    r"(?i)^(?<day>.+?)(?:(?:T|,?\s+)(?<hour>\d\d?):(?<minute>[0-5]\d)(?::(?<second>[0-5]\d(?:[.,]\d+)?))?"
    r"\s*(?<half>[AP]M)?\s*(?<utc>Z|UTC|GMT)?\s*(?:(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)
YEAR_LAST = r"^(\d\d?)-(\d\d?)-(\d{4})$"
LIMIT_SECONDS = 9e9  # about 285 years either side of 1970


def microseconds(seconds: float) -> int:
    if not abs(seconds) < LIMIT_SECONDS:
        raise ValueError("not a time")
    return round(seconds * 1e6)


def from_typed(name: str, dtype: pl.DataType, options: Options) -> pl.Expr:
    """A column of dates or datetimes in UTC."""
    column = pl.col(name)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return column.dt.convert_time_zone("UTC").cast(TIME)
    local = column.cast(pl.Datetime("us")).dt.replace_time_zone(options.timezone, ambiguous="null", non_existent="null")
    return local.dt.convert_time_zone("UTC")


def parse_times(values: pl.Series, options: Options, where: str) -> pl.Series:
    if values.dtype == TIME:
        return _plausible(values)
    if values.dtype in (pl.Datetime, pl.Date):
        return _plausible(values.to_frame().select(from_typed(values.name, values.dtype, options)).to_series())
    for usual in API_FORMATS if values.dtype == pl.String else ():  # these need no further care
        if values.head(1).str.to_datetime(usual, strict=False).count():
            times = values.str.to_datetime(usual, strict=False, time_zone="UTC", time_unit="us")
            if times.count() == values.count():
                return _plausible(times)
    text = values.cast(pl.String).str.strip_chars().replace("", None)
    rounded = text.filter(text.str.contains(r"^\d([.,]\d{1,5})?E\+\d+$"))
    if len(rounded):
        raise CassimError(
            f"A spreadsheet has rounded the times in {where} ({rounded[0]}): export them again as text or ISO dates."
        )
    times = _from_numbers(text.str.replace(r"^(\d+),(\d{1,2}|\d{4,})$", "$1.$2"), options, where)
    for form in (*API_FORMATS, None):
        left = (times.is_null() & text.is_not_null()).arg_true()
        if len(left):
            rest = text.gather(left)
            read = rest.str.to_datetime(form, strict=False, time_zone="UTC") if form else _stamps(rest, options, where)
            times = times.scatter(left, read.cast(TIME))
    return _plausible(times).alias(values.name)


def _plausible(times: pl.Series) -> pl.Series:
    is_far = times.dt.epoch("s").abs() >= LIMIT_SECONDS
    return times.set(is_far, None) if is_far.any() else times


def _from_numbers(text: pl.Series, options: Options, where: str) -> pl.Series:
    numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
    known = numbers.drop_nulls()
    if known.is_empty():
        return pl.repeat(None, len(text), dtype=TIME, eager=True)
    if known.is_between(20_000, 80_000).all():
        raise CassimError(
            f"The times in {where} look like a spreadsheet's day numbers ({known[0]:g}): save them as ISO dates."
        )
    for low, high, padding in ((1700, 2100, "0101000000"), (17e6, 21e6, "000000"), (17e12, 21e12, "")):
        if known.is_between(low, high).all():  # years, or dates written without separators
            dates = (numbers.cast(pl.Int64).cast(pl.String) + padding).str.to_datetime("%Y%m%d%H%M%S", strict=False)
            if dates.count() == len(known):
                return parse_times(dates, options, where)
    size = pl.first().abs()
    scale = pl.when(size < 1e11).then(1e6).when(size < 1e14).then(1e3).when(size < 1e17).then(1.0).otherwise(1e-3)
    instants = numbers.to_frame().select((pl.first() * scale).round()).to_series()
    return instants.set(instants.abs() >= LIMIT_SECONDS * 1e6, None).cast(pl.Int64).cast(TIME)


def _stamps(text: pl.Series, options: Options, where: str) -> pl.Series:
    parts = text.str.extract_groups(STAMP).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    afternoon = pl.col("half").str.to_uppercase() == "PM"
    hour = (number("hour") % 12 + 12 * afternoon.cast(pl.Int8)).fill_null(number("hour"))
    clock = pl.when(number("hour") < 24).then(hour * 3600 + number("minute") * 60 + number("second"))
    offset = (number("hours") * 60 + number("minutes")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    parts = parts.with_columns(day=_days(parts["day"], options, where)).with_columns(
        local=pl.col("day").cast(pl.Datetime("us")) + pl.duration(microseconds=(clock * 1e6).round().cast(pl.Int64))
    )
    return parts.select(
        pl.when(pl.col("utc").is_not_null() | pl.col("sign").is_not_null())
        .then(pl.col("local").dt.replace_time_zone("UTC") - pl.duration(minutes=offset.cast(pl.Int64)))
        .otherwise(from_typed("local", pl.Datetime("us"), options))
    ).to_series()


def _days(text: pl.Series, options: Options, where: str) -> pl.Series:
    written = text.drop_nulls().unique(maintain_order=True)
    days = written.str.replace_all(r"[/.,\s]+", "-").str.replace(r"^(\d\d?-\w+)-(\d\d)$", "$1-20$2")
    pairs = days.str.extract_groups(YEAR_LAST).struct.unnest().cast(pl.Int64, strict=False)
    order = options.date_order
    unclear = written.filter(pairs["1"] != pairs["2"])
    if order == "auto" and len(unclear):
        day_first, month_first = (pairs["1"] > 12).any(), (pairs["2"] > 12).any()
        if day_first == month_first:
            raise CassimError(
                f"The order of day and month is ambiguous in {where} ({unclear[0]}): set date_order to dmy or mdy."
            )
        order = "dmy" if day_first else "mdy"
    days = days.str.replace(YEAR_LAST, "$3-$2-$1" if order == "dmy" else "$3-$1-$2")
    dates = days.to_frame().select(pl.coalesce(pl.first().str.to_date(form, strict=False) for form in DAY_FORMATS))
    return text.replace_strict(written, dates.to_series(), default=None, return_dtype=pl.Date)
