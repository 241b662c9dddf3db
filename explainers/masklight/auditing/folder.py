"""An audit's folder. All that write there share `maps/`, so it must hold one audit, and no file of the user's."""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from masklight.auditing.records import Records
from masklight.auditing.sources import MAP_FOLDERS, SHARDS, WHOLE, AuditError

# Running shards lock their databases, so the settings that the folder's maps were made with stand in a file too.
CLAIMS = ".settings-*.json"
LISTINGS = ".images-*"  # empty files, named after the hashes of the lists of images that the shards were given


def check_folder(database: Path, settings: Mapping[str, Any], merged: Collection[Path] = ()) -> None:
    """Refuse to add `database` to its folder, unless the maps there are those of its fellow shards, or of `merged`."""
    out = database.parent
    claims = list(out.glob(CLAIMS))
    for claim in claims:
        if claim != _claim_path(out, settings):
            refuse_other_settings(out, json.loads(claim.read_text() or "{}"), settings)
    has_maps = any(path.is_file() for name in MAP_FOLDERS for path in (out / name).rglob("*"))
    if not (claims or has_maps):
        return
    databases = [*out.glob(WHOLE), *out.glob(SHARDS)]
    if has_maps and not databases:
        raise AuditError(
            f"{out} has a folder of maps that isn't from an audit that can be resumed; choose another output folder"
        )
    for other in set(databases) - {database}:
        fellow = other.resolve() in merged or other.name.partition("-of-")[2] == database.name.partition("-of-")[2]
        if claims and (fellow or database.exists()):
            continue
        with Records(other) as records:
            if records.has_results:
                refuse_other_settings(other, records.note("settings"), settings)
                if not (fellow or database.exists()):
                    raise AuditError(
                        f"{other} is of an audit that was split in another way; choose a new output folder"
                    )


def claim_folder(database: Path, settings: Mapping[str, Any], merged: Collection[Path] = ()) -> None:
    """Before the first result is written. Of two that claim at once, at least one sees the other."""
    check_folder(database, settings, merged)
    claim = _claim_path(database.parent, settings)
    if not claim.exists():
        claim.write_text(json.dumps(settings))
        try:
            check_folder(database, settings, merged)
        except AuditError:
            claim.unlink(missing_ok=True)
            raise


def claim_listing(out: Path, listing: str, *, resumed: bool) -> None:
    """Refuse a shard whose fellows split another list of images, as its maps could take the names of theirs.

    One that is `resumed` on its own images may bring a longer list.
    """
    claim = out / LISTINGS.replace("*", listing[:16])
    if not claim.exists():
        claim.touch()
        if not resumed and set(out.glob(LISTINGS)) != {claim}:
            claim.unlink(missing_ok=True)
            raise AuditError(f"{out} holds a shard of other images; choose a new output folder")


def differences(stored: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    ours = json.loads(json.dumps(settings))
    return [key for key in {**ours, **stored} if stored.get(key) != ours.get(key)]


def refuse_other_settings(place: Path, stored: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    if differing := differences(stored, settings):
        raise AuditError(f"{place} holds results with another {' and '.join(differing)}; choose a new output folder")


def _claim_path(out: Path, settings: Mapping[str, Any]) -> Path:
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    return out / CLAIMS.replace("*", digest[:16])
