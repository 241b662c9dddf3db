"""The calls that an audit makes: the trials of a block of images, and the maps of one."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from masklight.auditing.fingerprints import fingerprint_of, read_item
from masklight.auditing.order import seed_of
from masklight.auditing.records import Outcome, Record
from masklight.auditing.served import as_model, check_version
from masklight.auditing.sources import AuditError, Item, composed
from masklight.auditing.trials.chip import TrialChip
from masklight.auditing.trials.swap import run_block
from masklight.backends.black_box import CHANGE_NO_SCORE
from masklight.calls.explain import COMMON_OPTIONS, method_name
from masklight.core.schema import Schema
from masklight.methods import METHODS
from masklight.metrics.options import MetricOptions
from masklight.model import Model
from masklight.objectives.classes import classes_labelled
from masklight_api import Explainer, Explanation, MasklightError, ModelInfo

RERUN_ONE_IN = 4  # of the faithfulness sample
NOT_OF_AN_AUDIT = frozenset(
    [
        "metrics",
        "baselines",
        "target",
        "window",
        "region",
        "segment",
        "time_budget",
        "model_digest",
        "job",
        "progress",
        "versus",
        "segments",
    ]
)
OF_THE_IMAGE = frozenset(["input", "region_labels"])


@dataclass(frozen=True)
class Examiner:
    explainer: Explainer
    scorer: Model  # the same model, for images that are put together here
    model: ModelInfo
    method: dict[str, Any]  # the options of the method
    options: dict[str, Any]  # those of the image and of the metrics
    seed: int
    maps: bool
    stop: dict[str, Any] = field(default_factory=dict)  # the keywords of `Explainer.stopped_on_leaving`

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the results. Those with other settings are never mixed."""
        schemas: dict[str, type[Schema]] = {"method": METHODS[self.method["method"]].options, "metrics": MetricOptions}
        contract = _plain(self.model.contract)
        return {
            "model": {"name": self.model.name, "digest": self.model.digest},
            "contract": {key: value for key, value in contract.items() if key not in CHANGE_NO_SCORE}
            | {"labels": self.model.labels},
            "method": self.method,
            "set of options": self.options,
            "seed": self.seed,
            "choice of maps": self.maps,
            "version": self.model.version,
            "set of defaults": {
                part: {name: option.default for name, option in schema.model_fields.items()}
                for part, schema in schemas.items()
            },
        }

    def check_options(self) -> None:
        """Before any work, and also where no map would use them."""
        of_method = {key: value for key, value in self.method.items() if key not in ("method", *COMMON_OPTIONS)}
        METHODS[self.method["method"]].options.parse(of_method)
        MetricOptions.parse(self._of_metrics)

    def try_block(self, block: list[Item], stored: Mapping[str, Record]) -> list[Outcome]:
        """Nothing if the `stored` records are those of this very block. An unchanged image keeps its maps' figures."""
        fingerprints = {item.name: fingerprint_of(item) for item in block}
        described = [(item.name, fingerprints[item.name], item.columns) for item in block]
        digest = hashlib.sha256(repr(described).encode()).hexdigest()[:32]
        if all(item.name in stored and stored[item.name].block == digest for item in block):
            return []
        chips, outcomes = [], []
        with self.scorer.calling(self.stop) as black_box:
            pin = {"model_digest": self.model.digest if self.scorer is self.explainer else None}
            for item in block:
                record = Record(
                    name=item.name,
                    label=item.label,
                    fingerprint=fingerprints[item.name],
                    block=digest,
                    columns=item.columns,
                    truth=class_of(item.label, self.model.labels),
                )
                try:
                    image, options = self._read(item)
                    protocol = MetricOptions.parse(self._of_metrics | {"seed": options["seed"]})
                    chips.append(
                        TrialChip.prepare(record, self.scorer.read(black_box, image, [], options | pin), protocol)
                    )
                except MasklightError as failure:
                    outcomes.append(Outcome.failed(item, failure))
            outcomes += run_block(chips, every_cause=self.maps)
        return [_with_stored_maps(outcome, stored.get(outcome.record.name)) for outcome in outcomes]

    def with_maps(self, item: Item, outcome: Outcome) -> Outcome:
        if not self.maps or outcome.record.error or outcome.record.has_map:
            return outcome
        try:
            return self._explain(item, outcome)
        except MasklightError as failure:
            return Outcome.failed(item, failure)

    @property
    def _of_metrics(self) -> dict[str, Any]:
        return {key: value for key, value in self.options.items() if key not in OF_THE_IMAGE}

    def _read(self, item: Item) -> tuple[bytes, dict[str, Any]]:
        """The image, and the options of every call about it."""
        image, region = read_item(item)
        options = {key: self.options[key] for key in self.options.keys() & OF_THE_IMAGE} | self.stop
        where = {"region": item.box or region} if item.has_region else {"segment": True}
        return image, options | where | {"seed": seed_of(item, self.seed), "model_digest": self.model.digest}

    def _explain(self, item: Item, outcome: Outcome) -> Outcome:
        (image, options), record = self._read(item), outcome.record
        forwards = 0

        def explain(target: int, **changes: Any) -> Explanation:
            nonlocal forwards
            found: Explanation = self.explainer.explain(image, target=target, **self.method | options | changes)
            forwards += found.forwards
            return found

        if item.in_sample:
            protocol: Any = self._of_metrics | {"metrics": ["insertion-deletion", "neutral"], "baselines": True}
            (scored,) = self.explainer.compare(
                image, methods=[self.method], target=record.prediction, **options, **protocol
            ).values()
            explanation, forwards = cast(Explanation, scored.explanation), scored.forwards
            candidates = [scored, *_by_name(scored.baselines).values()]
            record = replace(
                record,
                overall={each.name: cast(float, each.overall) for each in candidates},
                neutral={each.name: cast(float, each.neutral) for each in candidates},
                options=_plain(explanation.options),
                warnings=scored.warnings + record.warnings,
            )
            if options["seed"] % RERUN_ONE_IN == 0:
                rerun = explain(record.prediction, seed=options["seed"] + 1)
                record = replace(record, rerun_share=_by_name(rerun.evidence_share))
        else:
            explanation = explain(record.prediction)
        check_version(explanation.provenance.version)
        maps = {False: explanation.saliency}
        if record.misclassified:
            maps[True] = explain(record.class_shown, versus=record.prediction).saliency
        record = replace(
            record,
            stability=explanation.stability,
            forwards=forwards,
            evidence_share=_by_name(explanation.evidence_share),
            contrastive=record.misclassified,
            warnings=list(dict.fromkeys(explanation.warnings + record.warnings)),
        )
        return replace(outcome, record=record, maps=maps)


def _with_stored_maps(outcome: Outcome, stored: Record | None) -> Outcome:
    record = outcome.record
    if stored and (stored.fingerprint, stored.prediction) == (record.fingerprint, record.prediction):
        return replace(outcome, record=record.with_maps_of(stored))
    return outcome


def _by_name(figures: dict[str, Any]) -> dict[str, Any]:
    """In the order of a server's answer."""
    return dict(sorted(figures.items()))


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """A server's answer has its keys sorted and doesn't tell 1.0 from 1, so a loaded model's is made the same."""

    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    plain: dict[str, Any] = json.loads(json.dumps(values, sort_keys=True), parse_float=number)
    return plain


def make_examiner(explainer: Explainer, given: dict[str, Any], *, maps: bool) -> Examiner:
    info, options = explainer.info(), {key: value for key, value in given.items() if value is not None}
    check_version(info.version)
    options["method"] = method_name(options.get("method"))
    if taken := options.keys() & NOT_OF_AN_AUDIT:
        raise AuditError(f"{min(taken)}: an audit takes no such option")
    seed = int(options.pop("seed", 0))
    others = {
        key: options.pop(key) for key in sorted(options.keys() & (OF_THE_IMAGE | MetricOptions.model_fields.keys()))
    }
    method = {"method": options.pop("method")} | options
    examiner = Examiner(explainer, as_model(explainer, info), info, method, others, seed, maps)
    examiner.check_options()
    return examiner


def class_of(label: str, labels: list[str]) -> int | None:
    """None unless the label names one class."""
    matches = classes_labelled(label, [composed(name) for name in labels])
    return matches[0] if label and len(matches) == 1 else None
