"""An audit's results on disk: a database of records, and a file for each map. A kill loses no finished image."""

import contextlib
import hashlib
import json
import shutil
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np

from masklight.auditing.sources import MAP_FOLDERS, SHARDS, WHOLE, AuditError, Item
from masklight.core.arrays import Floats
from masklight.core.errors import MasklightError

FORMAT = 3  # older records lack some fields, whose defaults are right for them


@dataclass(frozen=True)
class Cause:
    """A vehicle that took a background's class on that background, and kept its own on an innocent one."""

    vehicle: str
    innocent: str
    was: int
    became: int
    local_share: float = 0  # of the change in log-odds, that the map's hottest part brings about alone


@dataclass(frozen=True, kw_only=True)
class Record:
    """What became of one image. Only a failed one has an `error`, and it has nothing after that."""

    name: str
    label: str
    fingerprint: str  # of all that went in, so that a changed image is done again
    error: str = ""
    block: str = ""  # the fingerprint of all the images that it swapped backgrounds with
    columns: dict[str, str] = field(default_factory=dict)  # its other cells in a manifest
    truth: int | None = None  # the label's class, if the model has it
    prediction: int = 0
    score: float = 0
    seen: tuple[int, int, int, int] = (0, 0, 0, 0)  # rows, then columns
    area_share: dict[str, float] = field(default_factory=dict)
    replaced: dict[str, tuple[int, float]] = field(default_factory=dict)  # by region: top class, prediction's score
    shapley: dict[str, float] = field(default_factory=dict)  # by region, of the prediction's score
    empty_confidence: float | None = None  # the top score without the vehicle
    under_gain: list[int] = field(default_factory=list)  # top classes
    under_shift: list[int] = field(default_factory=list)
    swaps: dict[str, int] = field(default_factory=dict)  # by donor: this vehicle's top class on its background
    cause: Cause | None = None  # an example of what this image's background did to another vehicle
    trial_forwards: int = 0
    warnings: list[str] = field(default_factory=list)
    # The rest comes with the maps.
    stability: float | None = None
    forwards: int = 0
    evidence_share: dict[str, float] = field(default_factory=dict)
    overall: dict[str, float] = field(default_factory=dict)  # by map, for the faithfulness sample
    neutral: dict[str, float] = field(default_factory=dict)  # likewise
    options: dict[str, Any] = field(default_factory=dict)  # likewise: the method's, as resolved
    rerun_share: dict[str, float] = field(default_factory=dict)  # the evidence share with another seed, for a few
    contrastive: bool = False  # whether the true class's map sets it against the prediction

    @property
    def misclassified(self) -> bool:
        return self.truth not in (None, self.prediction)

    @property
    def class_shown(self) -> int:
        """An image counts under its true class or, without one, under its prediction."""
        return self.prediction if self.truth is None else self.truth

    @property
    def has_map(self) -> bool:
        return self.stability is not None and not self.error

    def with_maps_of(self, other: Record) -> Record:
        names = [each.name for each in fields(self)]
        return replace(self, **{name: getattr(other, name) for name in names[names.index("warnings") :]})


@dataclass(frozen=True)
class Outcome:
    record: Record
    maps: dict[bool, Floats] = field(default_factory=dict)  # by whether it is the true class's
    thumbnail: bytes = b""
    without_vehicle: bytes = b""  # float32 probabilities
    pictures: dict[str, bytes] = field(default_factory=dict)  # its regions, and those of its cause

    @classmethod
    def failed(cls, image: Record | Item, failure: MasklightError) -> Self:
        """Raises a failure that other images would have too."""
        if isinstance(failure, AuditError) or not failure.reason.is_about_the_image:
            raise failure
        return cls(Record(name=image.name, label=image.label, fingerprint="", error=str(failure)))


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
                CREATE TABLE IF NOT EXISTS pictures (name TEXT, kind TEXT, content, PRIMARY KEY (name, kind));
                PRAGMA user_version = {self.format};""")
        except sqlite3.DatabaseError as failure:
            cause = "another audit is using it" if "locked" in str(failure) else failure
            raise AuditError(f"can't open {path}: {cause}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._database.close()

    def __iter__(self) -> Iterator[Record]:
        return (_parsed(text) for (text,) in self._database.execute("SELECT record FROM records ORDER BY name"))

    def get(self, name: str) -> Record | None:
        row = self._database.execute("SELECT record FROM records WHERE name = ?", [name]).fetchone()
        return _parsed(row[0]) if row else None

    def note(self, name: str, default: Any = None) -> Any:
        row = self._database.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else default

    def set_note(self, name: str, value: object) -> None:
        with self._database:
            self._database.execute("REPLACE INTO notes VALUES (?, ?)", [name, json.dumps(value)])

    @property
    def is_finished(self) -> bool:
        return bool(self.note("finished", self.note("merged")))  # a merge of format 1 left only the second note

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
            row = [record.name, json.dumps(record, default=vars), outcome.thumbnail, outcome.without_vehicle]
            self._database.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", row)
            self._database.execute("DELETE FROM pictures WHERE name = ?", [record.name])
            pictures = [(record.name, *picture) for picture in outcome.pictures.items()]
            self._database.executemany("INSERT INTO pictures VALUES (?, ?, ?)", pictures)

    def absorb(self, shard: Records) -> None:
        if not shard.path.parent.samefile(self.path.parent):
            for record in (record for record in shard if record.has_map):
                for of_truth in {False, record.misclassified}:
                    target = self.map_path(record.name, of_truth=of_truth)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(shard.map_path(record.name, of_truth=of_truth), target)
        with self._database:
            self._database.executemany(
                "REPLACE INTO records VALUES (?, ?, ?, ?)", shard._database.execute("SELECT * FROM records")
            )
            self._database.executemany(
                "REPLACE INTO pictures VALUES (?, ?, ?)", shard._database.execute("SELECT * FROM pictures")
            )

    def pictures(self, name: str) -> dict[str, bytes]:
        return dict(self._database.execute("SELECT kind, content FROM pictures WHERE name = ?", [name]))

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


@contextlib.contextmanager
def finished_audit(folder: Path) -> Iterator[Records]:
    if not (folder / WHOLE).is_file():
        cure = "run masklight merge on its shards" if any(folder.glob(SHARDS)) else "give the folder of an audit"
        raise AuditError(f"there is no {WHOLE} in {folder}; {cure}")
    with Records(folder / WHOLE) as records:
        if not records.is_finished:
            raise AuditError(f"the audit in {folder} is unfinished; run it again")
        yield records


def _parsed(text: str) -> Record:
    values = json.loads(text)
    cause = values.pop("cause", None)
    return Record(**values, cause=cause and Cause(**cause))
