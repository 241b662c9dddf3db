"""results.csv: a row for each image."""

import csv
from pathlib import Path
from typing import Any

from masklight.auditing.judging.tally import Tally
from masklight.auditing.records import Record, Records
from masklight.metrics.ablation import ALL_OBJECTS

OF_TRIALS = ("accuracy_on_other_backgrounds", "accuracy_under_gain", "accuracy_under_shift", "shapley_share")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(records: Records, tally: Tally, summary: dict[str, Any], path: Path) -> None:
    labels = summary["settings"]["contract"]["labels"]
    columns = ["path", "label", "prediction", "correct", "score", "stability"]
    columns += [
        f"{figure}_without_{_shown(name)}" for name in summary["score_without"] for figure in ("prediction", "score")
    ]
    columns += [f"evidence_{name}" for name in summary["area_share"]]
    columns += [f"overall_{name}" for name in summary["faithfulness"].get("maps", ())]
    columns += [f"neutral_{name}" for name in summary["faithfulness"].get("neutral", ())]
    trials = {key: tally.table.column(key) for key in tally.table if key.partition(".")[0] in OF_TRIALS}
    headers = {key: key.replace("_share.", "_") for key in trials}
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, [*columns, "map", "warnings", "error", *headers.values()], extrasaction="ignore")
        writer.writeheader()
        for record in records:
            row: dict[str, object] = {"path": record.name, "label": record.label, "error": record.error}
            if not record.error:
                row |= _figures(record, labels)
                at = tally.rows[record.name]
                row |= {headers[key]: float(values[at]) for key, (values, weights) in trials.items() if weights[at]}
            if record.has_map:
                row["map"] = records.map_path(record.name).relative_to(path.parent).as_posix()
            writer.writerow({column: _cell(value) for column, value in row.items()})


def _figures(record: Record, labels: list[str]) -> dict[str, Any]:
    row = {
        "prediction": labels[record.prediction],
        "correct": None if record.truth is None else int(not record.misclassified),
        "score": record.score,
        "stability": record.stability,
        "warnings": "; ".join(record.warnings),
    }
    for name, (top, score) in record.replaced.items():
        row |= {f"prediction_without_{_shown(name)}": labels[top], f"score_without_{_shown(name)}": score}
    row |= {f"evidence_{name}": share for name, share in record.evidence_share.items()}
    row |= {f"neutral_{name}": score for name, score in record.neutral.items()}
    return row | {f"overall_{name}": score for name, score in record.overall.items()}


def _shown(region: str) -> str:
    return "vehicle" if region == ALL_OBJECTS else region


def _cell(value: object) -> object:
    """A spreadsheet would run text that looks like a formula, unless an apostrophe leads it."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(FORMULA_STARTS) else value
    return f"{value:.6g}" if isinstance(value, float) else value
