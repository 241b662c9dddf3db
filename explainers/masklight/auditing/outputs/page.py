"""report.html: one file that works offline."""

from collections import defaultdict
from typing import Any

import jinja2

from masklight.auditing.judging import advice, clutter, swap
from masklight.auditing.judging.checks import CLUTTER_ALONE, SWAP
from masklight.auditing.judging.tally import Tally
from masklight.auditing.outputs import gallery
from masklight.auditing.records import Record, Records
from masklight.auditing.trials import cause, disturbances

ILLUSTRATED_FINDINGS = 20


def render_report(records: Records, tally: Tally, summary: dict[str, Any], failures: list[Record]) -> str:
    loader = jinja2.PackageLoader(__package__)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.ChainableUndefined)
    for name, form in {"percent": "z.0%", "fine_percent": "z.1%", "figure": "z.2f", "count": ","}.items():
        templates.filters[name] = lambda value, form=form: (
            format(value, form) if isinstance(value, int | float) else "–"
        )
    templates.filters["sentence"] = lambda text: f"{text[:1].upper()}{text[1:]}"
    confusion = summary["confusion"]
    mistakes = [
        (count, truth, other) for truth in confusion for other, count in confusion[truth].items() if other != truth
    ]
    return templates.get_template("report.html").render(
        summary,
        summary=summary,
        names=tally.names,
        run=records.note("run"),
        labelled=bool(tally.answers),
        shortcuts=_shortcuts(records, tally, summary),
        swap_checks={check["class"]: check for check in summary["checks"] if check["test"] == SWAP},
        clutter_checks={
            None if index is None else tally.names[index]: clutter.as_check(kappa, None)
            for index, kappa in tally.clutter_verdicts.items()
        },
        limits=[check for check in summary["checks"] if check["test"] not in (SWAP, CLUTTER_ALONE)],
        predicted=sorted(confusion.keys() | {name for row in confusion.values() for name in row}),
        mistakes=sorted(mistakes, key=lambda mistake: -mistake[0]),
        method_options=tally.sample[0].options if tally.sample else {},
        failures=failures,
        rules={"advice": advice, "clutter": clutter, "swap": swap, "cause": cause, "disturbances": disturbances},
        **gallery.gallery(records, tally),
    )


def _shortcuts(records: Records, tally: Tally, summary: dict[str, Any]) -> list[dict[str, Any]]:
    """The findings of the two tests, by class, with the strongest pull first."""
    by_class = defaultdict[Any, Any](dict)
    for finding in summary["findings"]:
        if finding["test"] in (SWAP, CLUTTER_ALONE):
            by_class[finding["class"]] |= {"name": finding["class"], "kind": finding["cause"], finding["test"]: finding}
    shortcuts = sorted(by_class.values(), key=lambda each: -each.get(SWAP, {"effect": 0})["effect"])
    for each in shortcuts[:ILLUSTRATED_FINDINGS]:
        if each["name"] is not None:
            each["pairs"] = gallery.pairs(records, tally, tally.names.index(each["name"]))
    return shortcuts
