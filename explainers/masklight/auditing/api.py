"""`masklight.audit`, `masklight.merge` and `masklight.report`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from masklight.auditing import run
from masklight.auditing.examine import Examiner
from masklight.auditing.judging.gate import Gate, GateSource, read_gate
from masklight.auditing.listed import listed_items
from masklight.auditing.manifest import SYNONYMS, read_manifest
from masklight.auditing.order import sample
from masklight.auditing.plan import make_plan
from masklight.auditing.records import finished_audit
from masklight.auditing.result import AuditResult
from masklight.auditing.served import as_model
from masklight.auditing.sources import SHARDS, WHOLE, AuditError, Item, read_folder, with_regions
from masklight.core.tables import column_name
from masklight_api import Explainer
from masklight_api.options import EvaluateKeywords, Image
from masklight_api.text import printable

Place = str | os.PathLike[str]


def audit(
    model: Explainer,
    images: Place | Iterable[Image],
    *,
    out: Place,
    labels: Iterable[int | str] | None = None,
    regions: Place | Iterable[Any] | None = None,
    limit: int | None = None,
    shard: tuple[int, int] | None = None,
    maps: bool = True,
    gate: GateSource | None = None,
    group_by: str | None = None,
    method: str | None = None,
    concurrency: int = 4,
    fork: bool = False,
    progress_bar: bool | None = None,
    **options: Unpack[EvaluateKeywords],
) -> AuditResult:
    """Find out whether a model sees the vehicle, its shadow or the clutter. Call it again to resume.

    `images` is a folder of class folders, a flat folder, a CSV manifest, or a list of arrays or files. A list may have
    lists of `labels` and `regions` beside it. Without regions, the chips are segmented. `shard` is (index, count).
    `gate` is a TOML file of limits, or its content as a dictionary. `group_by` names a manifest's column.
    `fork` lets an ONNX model on Linux's CPU use a process for each core, which is faster if the model is quick.
    """
    out = Path(out)
    if shard and not 0 <= shard[0] < shard[1]:
        raise AuditError(f"shard: give (index, count) with the index from 0 to count - 1, not {shard}")
    if min(concurrency, 1 if limit is None else limit) < 1:
        raise AuditError("limit and concurrency must be at least 1")
    if shard and (gate is not None or group_by):
        raise AuditError("one shard has no figures; give the gate and the column to group by when you merge")
    limits = read_gate(gate)
    plan = make_plan(model.info(), {"method": method, **options}, maps=maps)
    if isinstance(images, str | os.PathLike):
        if labels is not None or not isinstance(regions, str | os.PathLike | None):
            raise AuditError("labels: lists of labels and regions go with a list of images, not with a folder or file")
        items = _stored_items(Path(images), Path(regions) if regions else None, out)
    else:
        listed_regions = None if isinstance(regions, str | os.PathLike) else regions
        items = listed_items(images, labels, listed_regions, plan.model.labels)
    _refuse_to_overwrite(out)
    if isinstance(regions, str | os.PathLike):
        items = with_regions(items, Path(regions))
    column = _column(group_by, (item.columns for item in items))
    source = (
        printable(os.fspath(images)) if isinstance(images, str | os.PathLike) else f"a list of {len(items):,} images"
    )
    items = sample(items, plan.seed, limit)
    database = out / (f"shard-{shard[0]}-of-{shard[1]}.sqlite" if shard else WHOLE)
    with model.stopped_on_leaving() as stop:
        examiner = Examiner(model, as_model(model, plan.model), plan, stop)
        examined = run.run(examiner, items, source, shard or (0, 1), database, concurrency, progress_bar, fork=fork)
    return AuditResult(out, examined, None) if shard else _finish(out, examined, limits, column)


def merge(
    folders: Sequence[Place], *, out: Place, gate: GateSource | None = None, group_by: str | None = None
) -> AuditResult:
    """Join the shards of an audit that lie in these folders, and write its results and report."""
    limits = read_gate(gate)
    _refuse_to_overwrite(Path(out))
    run.merge([Path(folder) for folder in folders], Path(out))
    return report(out, gate=limits.model_dump(), group_by=group_by or "")


def report(folder: Place, *, gate: GateSource | None = None, group_by: str | None = None) -> AuditResult:
    """Write an audit's outputs again from its records, by default with the gate and the grouping that it had."""
    out = Path(folder)
    if not (out / WHOLE).exists() and any(out.glob(SHARDS)):
        return merge([out], out=out, gate=gate, group_by=group_by)
    with finished_audit(out) as records:
        limits = read_gate(records.note("gate") if gate is None else gate)
        column = _column(records.note("group by") if group_by is None else group_by, (each.columns for each in records))
    return _finish(out, 0, limits, column)


def _column(name: str | None, rows: Iterable[Mapping[str, str]]) -> str | None:
    if not name:
        return None
    known = {column for row in rows for column in row}
    for column in (column_name(name), SYNONYMS.get(column_name(name))):
        if column in known:
            return column
    cure = f"choose among {', '.join(sorted(known))}" if known else "audit a manifest that has it"
    raise AuditError(f"group_by: the images have no column {name!r:.60}; {cure}")


def _stored_items(images: Path, regions: Path | None, out: Path) -> list[Item]:
    if not images.exists():
        raise AuditError(f"images: there is no {images}")
    if images.resolve() in (out.resolve(), (out / "results.csv").resolve()):
        raise AuditError("the results would write over the images; choose another output folder")
    if images.resolve() in out.resolve().parents and out.exists() and (inside := read_folder(out, [])):
        raise AuditError(f"{out} lies among the images and holds some, such as {inside[0].path}; choose another folder")
    items = read_folder(images, [regions] if regions else []) if images.is_dir() else read_manifest(images)
    if not items:
        raise AuditError(f"there is no image in {images}")
    return items


def _refuse_to_overwrite(out: Path) -> None:
    for name in ("results.csv", "summary.json", "report.html"):
        if (out / name).exists() and not (out / WHOLE).exists():
            raise AuditError(f"{out / name} isn't from an audit that can be resumed; choose another output folder")


def _finish(out: Path, examined: int, gate: Gate, group_by: str | None) -> AuditResult:
    from masklight.auditing.outputs.write import write_outputs  # with Jinja, which other calls needn't import

    return AuditResult(out, examined, *write_outputs(out, gate, group_by))
