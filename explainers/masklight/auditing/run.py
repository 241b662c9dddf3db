"""An audit's run over its images, and the merging of its shards."""

import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from masklight.auditing.examine import Examiner, is_unchanged
from masklight.auditing.folder import check_folder, claim_folder, claim_listing, differences, refuse_other_settings
from masklight.auditing.records import Outcome, Records
from masklight.auditing.sources import SHARDS, WHOLE, AuditError, Item
from masklight_api.explainer import with_progress_bar
from masklight_api.parallel import ordered_map

FAITHFULNESS_SAMPLE = 200
OF_THE_VERSION = {"version", "set of defaults"}


def run(
    examiner: Examiner,
    items: list[Item],
    shard: tuple[int, int],
    database: Path,
    concurrency: int,
    progress_bar: bool | None,
) -> int:
    """Examine this shard's items that the database lacks, and return how many those were."""
    settings = examiner.settings | {
        "source of regions": "given" if any(item.has_region for item in items) else "segmentation"
    }
    if not database.exists():
        check_folder(database, settings)
    own = list(enumerate(items))[shard[0] :: shard[1]]
    listing = hashlib.sha256("\n".join(item.name for item in items).encode()).hexdigest()
    with Records(database) as records:
        earlier = {record.name: record.fingerprint for record in records}
        strangers = {name for name in earlier.keys() - {item.name for _, item in own} if earlier[name]}
        if strangers:
            raise AuditError(
                f"{database} holds other images' results, such as {min(strangers)}; choose a new output folder"
            )

        def fingerprint_of(item: Item) -> str | None:
            return earlier.get(item.name) if records.map_path(item.name).exists() else None

        def is_settled(index: int, item: Item) -> bool:
            return earlier.get(item.name) == "" or is_unchanged(item, fingerprint_of(item), index < FAITHFULNESS_SAMPLE)

        if records.has_results:
            stored = _with_whole_digest(records.note("settings"), examiner)
            if differences(stored, settings) and set(differences(stored, settings)) <= OF_THE_VERSION:
                if all(itertools.starmap(is_settled, own)):
                    return 0  # nothing is added, so nothing is mixed
                raise AuditError(
                    f"{database} holds results with another version or defaults, so no image can be added; "
                    f"finish it with Masklight {stored.get('version', '0.1.0')}, or choose a new output folder"
                )
            refuse_other_settings(database, stored, settings)
        added = (item.name for _, item in own if item.name not in earlier)
        resumed = records.has_results and not any(records.map_path(name).exists() for name in added)
        records.set_note("settings", settings)
        records.forget_failures()
        records.set_note("finished", None)

        def examine(numbered: tuple[int, Item]) -> Outcome | None:
            index, item = numbered
            return examiner.examine(item, fingerprint_of(item), faithfulness=index < FAITHFULNESS_SAMPLE)

        examined, claimed = 0, False
        outcomes = ordered_map(examine, own, concurrency)
        for outcome in filter(None, with_progress_bar(outcomes, len(own), progress_bar)):
            if outcome.maps and not claimed:  # only now, so that a run with a wrong option leaves the folder free
                claim_folder(database, settings)
                if shard[1] > 1:
                    claim_listing(database.parent, listing, resumed=resumed)
                claimed = True
            records.add(outcome)
            examined += 1
        records.set_note("finished", {"shard": shard[0], "shards": shard[1], "images": listing})
    return examined


def _with_whole_digest(stored: dict[str, Any], examiner: Examiner) -> dict[str, Any]:
    """Version 0.1.0 stored the digest of the weights alone. The contract is compared in any case."""
    if stored["model"]["digest"] != examiner.model.weights_digest:
        return stored
    return stored | {"model": stored["model"] | {"digest": examiner.model.digest}}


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
            notes.append(shard.note("finished") | {"settings": shard.note("settings")})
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
        whole.set_note("merged", first["images"])
        for path in paths:
            with Records(path) as shard:
                whole.absorb(shard)
