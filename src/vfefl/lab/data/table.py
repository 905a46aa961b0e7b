"""A user's CSV file as a classification task."""

import csv
import io
import itertools
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from vfefl.errors import InputError
from vfefl.lab.data.cells import decimal_marks, is_missing, number, tidy
from vfefl.lab.data.examples import Data, held_out

MAX_BYTES = 50_000_000
MAX_VALUES = 50_000_000
MAX_CATEGORIES = 100
_SEPARATORS = ",;\t|"
_HEADER_SEARCH = 50
_LARGEST = float(np.finfo(np.float32).max)

Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class _Column:
    name: str
    cells: tuple[str, ...]
    lines: tuple[int, ...]

    def error(self, cell: str, problem: str) -> InputError:
        line = self.lines[self.cells.index(cell)]
        return InputError(f"line {line}, column {self.name!r}: {cell[:60]!r} {problem}")


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError("the file is over 50 MB; pass larger data as arrays, from Python")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None
    except UnicodeError:
        raise InputError("the file is not UTF-8 text; save it as CSV UTF-8") from None


def _rows(text: str, separator: str) -> Rows:
    """The rows that are not empty, each with its line number."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := list(map(tidy, row))):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None


def _find_header(text: str, label: str) -> tuple[str, list[str], Rows]:
    """The header is the first row that names the label column, which passes over titles."""
    widest: list[str] = []
    for separator in _SEPARATORS:
        rows = _rows(text, separator)
        for _, cells in itertools.islice(rows, _HEADER_SEARCH):
            names = list(filter(None, cells))
            if label in names and len(names) > 1:
                return separator, cells, rows
            widest = max(widest, names, key=len)
    raise InputError(
        f"no header has the column {label!r} beside another. "
        f"The columns seem to be: {', '.join(widest)[:300] or 'none'}"
    )


def _columns(header: list[str], rows: Rows) -> dict[str, _Column]:
    """The named columns. One without a name is a margin, or an exported row index."""
    named = {name: place for place, name in enumerate(header) if name}
    if repeated := [name for name, times in Counter(header).items() if name and times > 1]:
        raise InputError(f"the column {repeated[0]!r} appears twice")
    body = [(line, cells) for line, cells in rows if cells != header]
    if not body:
        raise InputError("there are no rows under the header")
    width = max(named.values()) + 1
    for line, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise InputError(f"line {line} has {len(cells)} cells, and the header has {width}")
    lines = tuple(line for line, _ in body)
    return {
        name: _Column(name, tuple(cells[place] for _, cells in body), lines)
        for name, place in named.items()
    }


def _decimal_mark(columns: Collection[_Column], separator: str) -> str:
    marks = decimal_marks({cell for column in columns for cell in column.cells})
    if marks == {","}:
        return ","
    if not marks:
        # Spreadsheets that separate with semicolons write a thousand as 1.000.
        doubtful = ",." if separator == ";" else ","
        for column in columns:
            for cell in column.cells:
                if any(mark in cell for mark in doubtful) and number(cell, ".") is not None:
                    raise column.error(cell, "could hold a decimal or a thousands mark")
    return "."


def _classes(column: _Column, decimal: str) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    if "" in column.cells:
        raise column.error("", "is no class; every row needs one")
    values = {cell: number(cell, decimal) for cell in set(column.cells)}
    names = {cell: cell if value is None else f"{value:.15g}" for cell, value in values.items()}
    in_order = sorted(values, key=lambda cell: (values[cell] or 0, names[cell]))
    classes = {name: at for at, name in enumerate(dict.fromkeys(map(names.__getitem__, in_order)))}
    if not 2 <= len(classes) <= MAX_CATEGORIES:
        raise InputError(
            f"the label {column.name!r} must have 2 to {MAX_CATEGORIES} classes, not {len(classes)}"
        )
    labels = np.array([classes[names[cell]] for cell in column.cells])
    if lone := np.flatnonzero(np.bincount(labels)[labels] == 1).tolist():
        raise column.error(column.cells[lone[0]], "is the only row of its class")
    return labels, tuple(classes)


def _features(
    column: _Column, decimal: str, training: NDArray[np.bool_]
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Numbers with their gaps filled by the median, or one indicator for each word."""
    values = {c: number(c, decimal) for c in dict.fromkeys(column.cells) if not is_missing(c)}
    words = [cell for cell, value in values.items() if value is None]
    if len(words) < len(values) - len(words):
        if words:
            raise column.error(words[0], "is not a number like the rest of its column")
        numbers = np.array([values.get(cell) for cell in column.cells], dtype=np.float64)
        if huge := np.flatnonzero(np.abs(numbers) > _LARGEST).tolist():
            raise column.error(column.cells[huge[0]], "is too large")
        known = numbers[training & ~np.isnan(numbers)]
        filler = float(np.median(known)) if len(known) else 0.0
        yield column.name, np.nan_to_num(numbers, nan=filler).astype(np.float32)
        return
    if len(values) > min(MAX_CATEGORIES, max(2, len(column.cells) // 2)):
        raise column.error(
            words[0],
            f"is one of {len(values):,} different texts, too many for categories. "
            "Make the column numeric, or leave it out with --ignore",
        )
    cells = np.array(column.cells, dtype=object)
    for word in sorted(values):
        yield f"{column.name}={word}", (cells == word).astype(np.float32)


def _read(path: Path, label: str | None, ignore: Collection[str]) -> Data:
    text = _text(path)
    if not label:
        raise InputError("name the column that holds the classes, with --label")
    separator, header, rows = _find_header(text, tidy(label))
    columns = _columns(header, rows)
    if unknown := [name for name in ignore if tidy(name) not in columns]:
        raise InputError(f"there is no column {unknown[0]!r} to ignore")
    target = columns.pop(tidy(label))
    # By name, so that the order of the columns does not change a run.
    inputs = [columns[name] for name in sorted(columns.keys() - set(map(tidy, ignore)))]
    decimal = _decimal_mark([*inputs, target], separator)
    labels, class_names = _classes(target, decimal)
    training = ~held_out(labels)
    features: list[tuple[str, NDArray[np.float32]]] = []
    for column in inputs:
        features += _features(column, decimal, training)
        if len(features) * len(labels) > MAX_VALUES:
            raise InputError(f"with its categories, the table has over {MAX_VALUES:,} values")
    if not features:
        raise InputError("there is no column to learn from")
    names, values = zip(*features, strict=True)
    examples = np.stack(values, axis=1), labels
    return Data.of(examples, name=path.name, class_names=class_names, feature_names=names)


def read_table(path: Path, label: str | None, ignore: Collection[str] = ()) -> Data:
    try:
        return _read(path, label, [ignore] if isinstance(ignore, str) else ignore)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
