"""An audit's run over its images, and the merging of its shards."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from masklight.auditing.examine import Examiner
from masklight.auditing.fingerprints import fingerprint_of
from masklight.auditing.folder import check_folder, claim_folder, claim_listing, differences, refuse_other_settings
from masklight.auditing.order import blocks_of
from masklight.auditing.processes import Ask, asking, useful_processes
from masklight.auditing.records import Outcome, Record, Records
from masklight.auditing.sources import SHARDS, WHOLE, AuditError, Item
from masklight_api import ModelInfo
from masklight_api.explainer import with_progress_bar
from masklight_api.parallel import ordered_map

OF_THE_VERSION = {"version", "set of defaults"}
# A block holds about a hundred copies of the model's input, so a large input allows fewer blocks at once.
MOST_BLOCKS, VALUES_AT_ONCE = 16, 2**19

Tried = tuple[Item, Outcome | None]  # None for an image that is up to date


def run(
    examiner: Examiner,
    items: list[Item],
    source: str,
    shard: tuple[int, int],
    database: Path,
    concurrency: int,
    progress_bar: bool | None,
    *,
    fork: bool,
) -> int:
    """Examine this shard's items that the database lacks, and return how many those were."""
    settings = examiner.plan.settings | {
        "source of regions": "given" if any(item.has_region for item in items) else "segmentation"
    }
    if not database.exists():
        check_folder(database, settings)
    blocks = blocks_of(items)[shard[0] :: shard[1]]
    own = {item.name: item for block in blocks for item in block}
    listing = hashlib.sha256("\n".join(item.name for item in items).encode()).hexdigest()
    finished = {"shard": shard[0], "shards": shard[1], "images": listing}
    values = math.prod(side or 1 for side in examiner.plan.model.input_shape)
    most_blocks = max(1, min(len(blocks), MOST_BLOCKS, VALUES_AT_ONCE // values))
    processes = useful_processes(examiner, most_blocks) if fork else 1
    concurrency = max(concurrency, 2 * processes) if fork else concurrency
    with asking(examiner, processes) as ask, Records(database) as records:
        if records.has_results and _is_of_another_version(records, settings, examiner.plan.model):
            _refuse_to_add(records, items, finished)
            return 0
        earlier = {record.name: record.fingerprint for record in records if not record.error}
        if strangers := earlier.keys() - own.keys():
            raise AuditError(
                f"{database} holds other images' results, such as {min(strangers)}; choose a new output folder"
            )
        resumed = bool(earlier) and not any(records.map_path(name).exists() for name in own.keys() - earlier.keys())
        records.set_note("settings", settings)
        records.forget_failures()
        records.set_note("finished", None)

        examined, claimed = 0, False
        tried = _tried(ask, blocks, records, min(concurrency, most_blocks))
        outcomes = _with_maps(ask, tried, concurrency) if examiner.plan.maps else (outcome for _, outcome in tried)
        for outcome in filter(None, with_progress_bar(outcomes, len(own), progress_bar)):
            record = outcome.record
            if not (record.error or claimed):  # only now, so that a run with a wrong option leaves the folder free
                claim_folder(database, settings)
                if shard[1] > 1:
                    claim_listing(database.parent, listing, resumed=resumed)
                claimed = True
            records.add(outcome)
            examined += bool(outcome.maps) or record.fingerprint != earlier.get(record.name)
        if claimed or not records.note("run"):
            records.set_note("run", {"images": source, "date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"})
        records.set_note("finished", finished)
    return examined


def _tried(ask: Ask, blocks: list[list[Item]], records: Records, at_once: int) -> Iterator[Tried]:
    """Only this thread reads the database."""

    def with_stored(block: list[Item]) -> tuple[list[Item], dict[str, Record]]:
        stored = (records.get(item.name) for item in block)
        return block, {record.name: record for record in stored if record and _is_whole(record, records)}

    def try_block(task: tuple[list[Item], dict[str, Record]]) -> list[Tried]:
        outcomes = {outcome.record.name: outcome for outcome in ask(Examiner.try_block, *task)}
        return [(item, outcomes.get(item.name)) for item in task[0]]

    return itertools.chain.from_iterable(ordered_map(try_block, map(with_stored, blocks), at_once))


def _with_maps(ask: Ask, tried: Iterator[Tried], concurrency: int) -> Iterator[Outcome | None]:
    return ordered_map(lambda each: each[1] and ask(Examiner.add_maps, *each), tried, concurrency)


def _is_whole(record: Record, records: Records) -> bool:
    return not record.has_map or records.map_path(record.name).exists()


def _is_of_another_version(records: Records, settings: dict[str, Any], model: ModelInfo) -> bool:
    """Refuses results that differ in anything else."""
    stored = _with_whole_digest(records.note("settings"), model)
    if set(differences(as_now := {"choice of maps": True} | stored, settings)) - OF_THE_VERSION:
        refuse_other_settings(records.path, as_now, settings)
    return bool(differences(stored, settings))


def _refuse_to_add(records: Records, items: list[Item], finished: dict[str, Any]) -> None:
    """Another version's results stay as they are, so they must be those of these very images."""
    by_name = {item.name: item for item in items}
    complete = records.note("finished") == finished or records.note("merged") == finished["images"]
    if not complete or not all(
        record.error or (record.fingerprint == fingerprint_of(by_name[record.name]) and _is_whole(record, records))
        for record in records
    ):
        version = records.note("settings").get("version", "0.1.0")
        raise AuditError(
            f"{records.path} holds results with another version or defaults, so no image can be added; "
            f"finish it with Masklight {version}, or choose a new output folder"
        )


def _with_whole_digest(stored: dict[str, Any], model: ModelInfo) -> dict[str, Any]:
    """Version 0.1.0 stored the digest of the weights alone. The contract is compared in any case."""
    if stored["model"]["digest"] != model.weights_digest:
        return stored
    return stored | {"model": stored["model"] | {"digest": model.digest}}


def merge(folders: Sequence[Path], out: Path) -> None:
    """Gather the shards that lie in these folders into one whole audit."""
    paths = sorted({path.resolve() for folder in folders for path in folder.glob(SHARDS)})
    if not paths:
        raise AuditError(f"there is no {SHARDS} in {', '.join(map(str, folders))}")
    notes = []
    for path in paths:
        with Records(path) as shard:
            if not shard.note("finished"):
                raise AuditError(f"{path} is unfinished; run it again")
            notes.append(shard.note("finished") | {name: shard.note(name) for name in ("settings", "run")})
    first = notes[0]
    for path, note in zip(paths, notes, strict=True):
        differing = [key for key in ("shards", "images") if note[key] != first[key]]
        if differing := differing + differences(note["settings"], first["settings"]):
            raise AuditError(f"{path} and {paths[0]} differ in their {' and '.join(differing)}")
    if missing := set(range(first["shards"])) - {note["shard"] for note in notes}:
        raise AuditError(f"shard {min(missing)}/{first['shards']} is missing")

    if not (out / WHOLE).exists():
        check_folder(out / WHOLE, first["settings"], paths)
    with Records(out / WHOLE) as whole:
        if whole.has_results:
            if whole.note("merged") != first["images"]:
                raise AuditError(f"{whole.path} holds another audit; choose a new output folder")
            refuse_other_settings(whole.path, whole.note("settings"), first["settings"])
        claim_folder(whole.path, first["settings"], paths)
        whole.forget_failures()
        whole.set_note("settings", first["settings"])
        whole.set_note("run", max((note["run"] for note in notes), key=lambda run: run["date"] if run else ""))
        whole.set_note("merged", first["images"])
        whole.set_note("finished", None)
        for path in paths:
            with Records(path) as shard:
                whole.absorb(shard)
        whole.set_note("finished", {"shard": 0, "shards": 1, "images": first["images"]})
