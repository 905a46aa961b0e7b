"""What the text in a table's cells means: a number, a word, or nothing."""

import re
import unicodedata
from collections.abc import Iterable

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-"}
_UNITS = " $€£¥%"


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} ']\d{{3}})+)"
    return re.compile(rf"[+-]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:e[+-]?\d+)?")


_GROUPING = {".": ",", ",": "."}
_NUMBERS = {decimal: _number_pattern(decimal, group) for decimal, group in _GROUPING.items()}


def tidy(cell: str) -> str:
    """One spelling for cells that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().replace("\0", " ").split())


def is_missing(cell: str) -> bool:
    return cell in _MISSING


def number(cell: str, decimal: str) -> float | None:
    """The value of a tidy cell whose decimal mark is `decimal`, or None if it is no number."""
    text = cell.replace("\N{MINUS SIGN}", "-").strip(_UNITS)
    if text.startswith("(") and text.endswith(")"):  # an accountant's negative
        text = "-" + text[1:-1].strip(_UNITS)
    if not _NUMBERS[decimal].fullmatch(text):
        return None
    return float(re.sub(f"[{_GROUPING[decimal]} ']", "", text).replace(decimal, "."))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell is known to use. A cell such as 1.234 could use either."""
    marks = set()
    for cell in cells:
        if any(mark in cell for mark in _NUMBERS):
            readable = [mark for mark in _NUMBERS if number(cell, mark) is not None]
            if len(readable) == 1:
                marks.update(readable)
    return marks
