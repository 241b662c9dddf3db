"""What an audit does with its images: the trials of a block, and then each image's maps."""

import hashlib
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from masklight.auditing.fingerprints import fingerprint_of, read_item
from masklight.auditing.maps import with_maps
from masklight.auditing.order import seed_of
from masklight.auditing.plan import Plan
from masklight.auditing.records import Outcome, Record
from masklight.auditing.sources import Item, composed
from masklight.auditing.trials.chip import TrialChip
from masklight.auditing.trials.swap import run_block
from masklight.backends.black_box import BlackBox
from masklight.metrics.options import MetricOptions
from masklight.model import Model
from masklight.objectives.classes import classes_labelled
from masklight_api import Explainer, MasklightError


@dataclass(frozen=True)
class Examiner:
    explainer: Explainer
    scorer: Model  # the same model, for images that are put together here
    plan: Plan
    stop: dict[str, Any]  # the keywords of `Explainer.stopped_on_leaving`
    # Preparing chips takes many small steps, so threads that did it side by side would only fight over the GIL.
    _preparing: threading.Lock = field(default_factory=threading.Lock)

    def try_block(self, block: list[Item], stored: Mapping[str, Record]) -> list[Outcome]:
        """Nothing if the `stored` records are those of this very block. An unchanged image keeps its maps' figures."""
        chips, outcomes = [], []
        with self._preparing:
            fingerprints = {item.name: fingerprint_of(item) for item in block}
        described = [(item.name, fingerprints[item.name], item.columns) for item in block]
        digest = hashlib.sha256(repr(described).encode()).hexdigest()[:32]
        if all(item.name in stored and stored[item.name].block == digest for item in block):
            return []
        with self.scorer.calling(self.stop) as black_box:
            with self._preparing:
                for item in block:
                    try:
                        chips.append(self._prepare(item, fingerprints[item.name], digest, black_box))
                    except MasklightError as failure:
                        outcomes.append(Outcome.failed(item, failure))
            outcomes += run_block(chips, every_cause=self.plan.maps)
        return [_with_stored_maps(outcome, stored.get(outcome.record.name)) for outcome in outcomes]

    def add_maps(self, item: Item, outcome: Outcome) -> Outcome:
        if outcome.record.error or outcome.record.has_map:
            return outcome
        try:
            return with_maps(outcome, self.explainer, self.plan, *self._read(item), scored=item.in_sample)
        except MasklightError as failure:
            return Outcome.failed(item, failure)

    def _prepare(self, item: Item, fingerprint: str, block: str, black_box: BlackBox) -> TrialChip:
        image, options = self._read(item)
        if self.scorer is not self.explainer:
            del options["model_digest"]  # the server checks it, with each batch
        record = Record(
            name=item.name,
            label=item.label,
            fingerprint=fingerprint,
            block=block,
            columns=item.columns,
            truth=class_of(item.label, self.plan.model.labels),
        )
        protocol = MetricOptions.parse(self.plan.of_metrics | {"seed": options["seed"]})
        return TrialChip.prepare(record, self.scorer.read(black_box, image, [], options), protocol)

    def _read(self, item: Item) -> tuple[bytes, dict[str, Any]]:
        """The image, and the options of every call about it."""
        (image, region), plan = read_item(item), self.plan
        where = {"region": item.box or region} if item.has_region else {"segment": True}
        own: dict[str, Any] = {"seed": seed_of(item, plan.seed), "model_digest": plan.model.digest}
        if item.window:
            own["window"] = item.window
        return image, plan.of_images | self.stop | where | own


def _with_stored_maps(outcome: Outcome, stored: Record | None) -> Outcome:
    record = outcome.record
    if stored and (stored.fingerprint, stored.prediction) == (record.fingerprint, record.prediction):
        return replace(outcome, record=record.with_maps_of(stored))
    return outcome


def class_of(label: str, labels: list[str]) -> int | None:
    """None unless the label names one class."""
    matches = classes_labelled(label, [composed(name) for name in labels])
    return matches[0] if label and len(matches) == 1 else None
