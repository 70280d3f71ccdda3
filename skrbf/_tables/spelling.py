"""The number, date or time of day that a piece of text spells.

Some texts, such as "1,500" and "01/04/2022", mean one thing in one country and another in
the next. A notation says which. Each parser returns None for text that it cannot read.
"""

import datetime as dt
import functools
import re
from collections.abc import Iterable
from contextlib import suppress

from dateutil import parser

from .cells import clock_seconds, moment_seconds

NOTATIONS = {
    "number": ("decimal point", "decimal comma"),
    "date": ("day first", "month first"),
    "time": ("clock",),
}

LAST_YEAR = 2049  # the latest that two digits stand for, until a column's dates tell better

_LONGEST = 64  # characters of a number or a date; prose is not worth searching
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}

# How people, spreadsheets and databases write that there is no value.
_PLACEHOLDER = re.compile(
    r"[\W_]*|#?n[/.]?a\.?|<na>|nan|nat|null|none|missing|unknown|\\n|#\S+[!?]|0000-00-00.*",
    re.IGNORECASE,
)
# A leading zero, or more digits than float64 holds, marks a postcode or an account number.
_CODE = re.compile(r"0\d+|\d{16,}")

_CURRENCY = r"[A-Z]{0,2}[$£¥\u20a0-\u20c0]|USD|EUR|GBP|CHF"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+\u2212(]?)\s*(?P<prefix>{_CURRENCY})?\s*(?P<inner_sign>[-\u2212(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'\u2019\s]*\d)?(?:[eE][-+]?\d+)?)"
    rf"(?P<last_sign>-?)\)?(?:\s*(?P<symbol>%|{_CURRENCY})|\s+(?P<word>[^\W\d]+))?\)?"
)
_DIGITS = {
    notation: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
        rf"(?:[{point}](\d+))?([eE].*)?"
    )
    for notation, point, group in (("decimal point", ".", ","), ("decimal comma", ",", "."))
}
BOOLEANS = {"true": 1.0, "false": 0.0}

_CLOCK = re.compile(
    r"T?(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[AP]M)?)"
    r"\s*(?:Z|UTC|GMT)?\s*(?P<offset>[-+]\d\d:?\d\d)?",
    re.IGNORECASE,
)
# dateutil finds a date in almost anything, so it is only shown these three forms.
_YEAR_FIRST = re.compile(r"[12]\d{3}([-/.])\d\d?\1\d\d?|[12]\d{3}[-/]\d\d")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(?:\d\d|\d{4})")
_SHORT_DATE = re.compile(r"(\d\d)[-/.]\d\d?[-/.](\d\d?)\b")
_LONG_YEAR = re.compile(r"\d{3}")
_MONTH_NAME = re.compile(
    r"(?=.*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))(?=.*(\d{4}|\d\D+\d\d))[\w ,./-]+",
    re.IGNORECASE,
)


def tidy(text: str) -> str:
    """Strip text, and turn the full-width characters of East Asian keyboards into ASCII."""
    return (text if text.isascii() else text.translate(_FULL_WIDTH)).strip()


def is_placeholder(text: str) -> bool:
    return _PLACEHOLDER.fullmatch(tidy(text)) is not None


def is_code(text: str) -> bool:
    return _CODE.fullmatch(text) is not None


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None


def may_be_year_first(texts: Iterable[str]) -> bool:
    """Tell whether dates such as "22-04-25" vary more in their last part than in their first."""
    parts = [match.groups() for match in map(_SHORT_DATE.match, texts) if match]
    firsts, lasts = {int(first) for first, _ in parts}, {int(last) for _, last in parts}
    return len(lasts) > len(firsts) and lasts <= set(range(1, 32))


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def parse(text: str, kind: str, notation: str, last_year: int = LAST_YEAR) -> float | None:
    """Read tidied text as a number, or as the seconds of a date or a time of day.

    A year of two digits lies in the hundred years that end with `last_year`.
    """
    if len(text) > _LONGEST:
        return None
    if kind == "number":
        return _parse_number(text, notation)
    if kind == "date":
        return _parse_date(text, notation, last_year)
    match = _CLOCK.fullmatch(text)
    return _parse_clock(match["clock"]) if match and kind == "time" else None


def parse_standard(text: str, kind: str) -> float | None:
    """Read a number as Python writes it, or an ISO 8601 date."""
    try:
        return float(text) if kind == "number" else moment_seconds(dt.datetime.fromisoformat(text))
    except ValueError:
        return None


def unit_of(text: str) -> str:
    """Return the currency, percent sign or word that stands beside a number."""
    if text[:1].isdigit() and text[-1:].isdigit():
        return ""
    match = _AMOUNT.fullmatch(text)
    return (match["prefix"] or match["symbol"] or match["word"] or "") if match else ""


def _parse_number(text: str, notation: str) -> float | None:
    if notation == "decimal point" and "_" not in text:
        number = parse_standard(text, "number")
        if number is not None:
            return number
    amount = _AMOUNT.fullmatch(text)
    if amount is None:
        return BOOLEANS.get(text.lower())
    digits = _DIGITS[notation].fullmatch(amount["digits"])
    if digits is None:
        return None
    whole, fraction, exponent = digits.groups("")
    number = float(f"{''.join(filter(str.isdigit, whole))}.{fraction}{exponent}")
    is_negative = amount["sign"].strip("+") or amount["inner_sign"] or amount["last_sign"]
    return -number if is_negative else number


def _parse_date(text: str, notation: str, last_year: int) -> float | None:
    # `fromisoformat` also takes a bare "20220401", which is a number.
    if text[4:5] == "-" and (moment := parse_standard(text, "date")) is not None:
        return moment
    # dateutil is slow, but days and times of day recur far more often than their pairs.
    match = _CLOCK.search(text)
    if match is None:
        return _day_seconds(text, notation, last_year)
    rest = f"{text[: match.start()]} {text[match.end() :]}".strip(" ,")
    day, clock = _day_seconds(rest, notation, last_year), _parse_clock(match["clock"])
    if day is None or clock is None:
        return None
    offset = match["offset"] or "+0000"
    return day + clock - 3600 * int(offset[:3]) - 60 * int(offset[0] + offset[-2:])


@functools.lru_cache(2**14)
def _day_seconds(text: str, notation: str, last_year: int) -> float | None:
    day = _parse_day(text, notation)
    if day is None:
        return None
    if _LONG_YEAR.search(text):
        return moment_seconds(day)
    with suppress(ValueError):  # 29 February 1900
        return moment_seconds(day.replace(year=last_year - (last_year - day.year) % 100))
    return None


@functools.lru_cache(2**14)
def _parse_day(text: str, notation: str) -> dt.datetime | None:
    year_last = _YEAR_LAST.fullmatch(text)
    if not (year_last or _YEAR_FIRST.fullmatch(text) or _MONTH_NAME.fullmatch(text)):
        return None
    is_day_first = bool(year_last) and notation == "day first"
    try:
        day = parser.parse(text, dayfirst=is_day_first, default=dt.datetime.min, ignoretz=True)
    except ValueError, OverflowError:
        return None
    # Where the order that it was given fails, dateutil quietly tries another.
    if year_last and (day.day if is_day_first else day.month) != int(year_last[1]):
        return None
    return day if day.year > dt.MINYEAR else None


def _parse_clock(text: str) -> float | None:
    try:
        return clock_seconds(dt.time.fromisoformat(text))
    except ValueError:
        return _parse_other_clock(text)


@functools.lru_cache(2**14)
def _parse_other_clock(text: str) -> float | None:
    with suppress(ValueError):
        return clock_seconds(parser.parse(text).time())
    return None
