"""An audit's results on disk: a database of records, and a file for each map. A kill loses no finished image."""

import hashlib
import json
import shutil
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np

from masklight.auditing.sources import MAP_FOLDERS, AuditError
from masklight.core.arrays import Floats

FORMAT = 2  # the records of format 1 lack `neutral` and `contrastive`, whose defaults are right for them


@dataclass(frozen=True, kw_only=True)
class Record:
    """What became of one image. Only a failed one has an `error`, and it has nothing after that."""

    name: str
    label: str
    fingerprint: str  # of all that went in, so that a changed image is done again
    error: str = ""
    truth: int | None = None  # the label's class, if the model has it
    prediction: int = 0
    score: float = 0
    stability: float = 0
    forwards: int = 0
    seen: tuple[int, int, int, int] = (0, 0, 0, 0)  # rows, then columns
    evidence_share: dict[str, float] = field(default_factory=dict)
    area_share: dict[str, float] = field(default_factory=dict)
    replaced: dict[str, tuple[int, float]] = field(default_factory=dict)  # by region: top class, prediction's score
    overall: dict[str, float] = field(default_factory=dict)  # by map, for the faithfulness sample
    neutral: dict[str, float] = field(default_factory=dict)  # likewise
    contrastive: bool = False  # whether the true class's map sets it against the prediction
    warnings: list[str] = field(default_factory=list)

    @property
    def misclassified(self) -> bool:
        return self.truth not in (None, self.prediction)


@dataclass(frozen=True)
class Outcome:
    record: Record
    maps: dict[bool, Floats] = field(default_factory=dict)  # by whether it is the true class's
    thumbnail: bytes = b""
    without_vehicle: bytes = b""  # float32 probabilities


class Records:
    """Opening it takes a lock, so that two runs never write the same results."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database = database = sqlite3.connect(path, timeout=1)
        try:
            # With an exclusive lock the write-ahead log needs no shared memory, which network volumes lack.
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = 1")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise AuditError(f"{path} has format {version}, and this Masklight reads up to {FORMAT}; upgrade it")
            self.format: int = version or FORMAT
            database.executescript(f"""
                CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT);
                CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, record TEXT, thumbnail, without_vehicle);
                PRAGMA user_version = {self.format};""")
        except sqlite3.DatabaseError as failure:
            cause = "another audit is using it" if "locked" in str(failure) else failure
            raise AuditError(f"can't open {path}: {cause}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._database.close()

    def __iter__(self) -> Iterator[Record]:
        return (
            Record(**json.loads(text)) for (text,) in self._database.execute("SELECT record FROM records ORDER BY name")
        )

    def note(self, name: str) -> Any:
        row = self._database.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return row and json.loads(row[0])

    def set_note(self, name: str, value: object) -> None:
        with self._database:
            self._database.execute("REPLACE INTO notes VALUES (?, ?)", [name, json.dumps(value)])

    @property
    def has_results(self) -> bool:
        return any(not record.error for record in self)

    def forget_failures(self) -> None:
        """They are tried again, if their images are still there."""
        with self._database:
            self._database.execute("DELETE FROM records WHERE json_extract(record, '$.error') != ''")

    def add(self, outcome: Outcome) -> None:
        """The maps come first: a record says that they are whole."""
        record = outcome.record
        for of_truth, saliency in outcome.maps.items():
            path = self.map_path(record.name, of_truth=of_truth)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, saliency)
        if outcome.maps and not record.misclassified:
            self.map_path(record.name, of_truth=True).unlink(missing_ok=True)  # from before the image changed
        with self._database:
            row = [record.name, json.dumps(vars(record)), outcome.thumbnail, outcome.without_vehicle]
            self._database.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", row)

    def absorb(self, shard: "Records") -> None:
        if not shard.path.parent.samefile(self.path.parent):
            for record in (record for record in shard if not record.error):
                for of_truth in {False, record.misclassified}:
                    target = self.map_path(record.name, of_truth=of_truth)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(shard.map_path(record.name, of_truth=of_truth), target)
        with self._database:
            self._database.executemany(
                "REPLACE INTO records VALUES (?, ?, ?, ?)", shard._database.execute("SELECT * FROM records")
            )

    def thumbnail(self, name: str) -> bytes:
        return bytes(self._database.execute("SELECT thumbnail FROM records WHERE name = ?", [name]).fetchone()[0])

    def without_vehicle(self, name: str) -> Floats:
        (values,) = self._database.execute("SELECT without_vehicle FROM records WHERE name = ?", [name]).fetchone()
        return np.frombuffer(values, "<f4")

    def map_path(self, name: str, *, of_truth: bool = False) -> Path:
        """A manifest's paths may lead anywhere, but their maps stay in this folder."""
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or ":" in name or len(path.name.encode()) > 240:
            name = f"elsewhere/{hashlib.sha256(name.encode()).hexdigest()[:24]}"
        return self.path.parent / MAP_FOLDERS[of_truth] / f"{name}.npy"
