"""An audit's run over its images, and the merging of its shards."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from masklight_cli.audit.examine import Examiner
from masklight_cli.audit.records import SHARDS, WHOLE, Records
from masklight_cli.audit.sources import AuditError, Item
from masklight_client.parallel import ordered_map

FAITHFULNESS_SAMPLE = 200


def run(examiner: Examiner, items: list[Item], shard: tuple[int, int], records: Records, concurrency: int) -> int:
    """Examine this shard's items that `records` lacks, and return how many those were."""
    model = examiner.model
    settings: dict[str, Any] = {
        "model": {"name": model.name, "digest": model.digest},
        "contract": model.contract | {"labels": model.labels},
        "method": examiner.method,
        "set of options": examiner.options,
        "seed": examiner.seed,
        "source of regions": "given" if any(item.region or item.box for item in items) else "segmentation",
    }
    own = list(enumerate(items))[shard[0] :: shard[1]]
    earlier = {record.name: record.fingerprint for record in records}
    strangers = {name for name in earlier.keys() - {item.name for _, item in own} if earlier[name]}
    if strangers:
        raise AuditError(f"{records.path} holds other images' results, such as {min(strangers)}; choose a new --out")
    records.claim(settings)
    records.forget_failures()
    records.set_note("finished", None)

    def examine(numbered: tuple[int, Item]) -> Any:
        index, item = numbered
        done = earlier.get(item.name) if records.map_path(item.name).exists() else None
        return examiner.examine(item, done, faithfulness=index < FAITHFULNESS_SAMPLE)

    examined = 0
    for outcome in tqdm(
        ordered_map(examine, own, concurrency), total=len(own), unit=" images", disable=None, leave=False
    ):
        if outcome:
            records.add(outcome)
            examined += 1
    listing = hashlib.sha256("\n".join(item.name for item in items).encode()).hexdigest()
    records.set_note("finished", {"shard": shard[0], "shards": shard[1], "images": listing})
    return examined


def merge(folders: Sequence[Path], out: Path) -> None:
    """Gather the shards that lie in these folders into one whole audit."""
    paths = sorted({path.resolve() for folder in folders for path in folder.glob(SHARDS)})
    if not paths:
        raise AuditError(f"there is no {SHARDS} in {', '.join(map(str, folders))}")
    notes = []
    for path in paths:
        with Records(path) as shard:
            if not shard.note("finished"):
                raise AuditError(f"{path} is unfinished; run its command again")
            notes.append(shard.note("finished") | {"settings": shard.note("settings")})
    first = notes[0]
    for path, note in zip(paths, notes, strict=True):
        if differing := [key for key in ("shards", "images", "settings") if note[key] != first[key]]:
            raise AuditError(f"{path} and {paths[0]} differ in their {' and '.join(differing)}")
    if missing := set(range(first["shards"])) - {note["shard"] for note in notes}:
        raise AuditError(f"shard {min(missing)}/{first['shards']} is missing")

    with Records(out / WHOLE) as whole:
        if whole.note("merged") != first["images"] and any(whole):
            raise AuditError(f"{whole.path} holds another audit; choose a new --out")
        whole.claim(first["settings"])
        whole.set_note("merged", first["images"])
        for path in paths:
            with Records(path) as shard:
                whole.absorb(shard)
