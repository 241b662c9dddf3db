"""CSV files as spreadsheets save them: with any usual delimiter, a title above the header, and stray spaces."""

import csv
import io
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    lines: list[str]
    start: int  # the header's index
    delimiter: str
    columns: list[str]
    synonyms: Mapping[str, str]

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """With their line numbers. Raises ValueError or csv.Error."""
        reader = csv.reader(self.lines[self.start + 1 :], delimiter=self.delimiter, skipinitialspace=True, strict=True)
        for cells in ([cell.strip() for cell in row] for row in reader):
            number = self.start + 1 + reader.line_num
            if any(cells[len(self.columns) :]):
                raise ValueError(
                    f"line {number} has more cells than the header; quote a cell that holds {self.delimiter!r}"
                )
            if any(cells) and _columns(cells, self.synonyms) != self.columns:
                yield number, dict(zip(self.columns, cells, strict=False))


def find_table(text: str, synonyms: Mapping[str, str], is_header: Callable[[list[str]], object]) -> Table | None:
    """From the first line that is a header, when it is split by the delimiter that gives it the most columns."""
    lines = io.StringIO(text).readlines()
    for index, line in enumerate(lines):
        splits = {delimiter: next(csv.reader([line], delimiter=delimiter), []) for delimiter in ",;\t|"}
        delimiter = max(splits, key=lambda delimiter: len(splits[delimiter]))
        if is_header(columns := _columns(splits[delimiter], synonyms)):
            return Table(lines, index, delimiter, columns, synonyms)
    return None


def column_name(header: str) -> str:
    return "_".join(unicodedata.normalize("NFC", header).strip().strip('"').lower().split())


def _columns(cells: list[str], synonyms: Mapping[str, str]) -> list[str]:
    names = list(map(column_name, cells))
    columns: list[str] = []
    for name in names:
        usual = synonyms.get(name, name)
        columns.append(usual if usual not in names + columns else "" if name in columns else name)
    return columns
