"""The calls that an audit makes for one image."""

import hashlib
import io
import json
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image

from masklight.auditing.records import Outcome, Record
from masklight.auditing.sources import AuditError, Item, composed, seed_of
from masklight.backends.black_box import CHANGE_NO_SCORE
from masklight.calls.explain import method_name
from masklight.core.errors import InvalidInput
from masklight.core.schema import Schema
from masklight.images.regions import CLUTTER
from masklight.methods import METHODS
from masklight.metrics.ablation import ALL_OBJECTS
from masklight.metrics.options import MetricOptions
from masklight.objectives.classes import classes_labelled
from masklight.version import __version__
from masklight_api import Backdrop, Explainer, Explanation, MasklightError, ModelInfo

THUMBNAIL = 128  # pixels, at most
LARGEST_FILE = 2**30  # beyond any server's limit, so not worth reading
NO_VEHICLE = "no vehicle lies in the part that the model sees"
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
    model: ModelInfo
    method: dict[str, Any]  # the options of the method
    options: dict[str, Any]  # those of the image and of the metrics
    seed: int
    stop: dict[str, Any] = field(default_factory=dict)  # the keywords of `Explainer.stopped_on_leaving`

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the results. Those with other settings are never mixed."""
        schemas: dict[str, type[Schema]] = {"method": METHODS[self.method["method"]].options, "metrics": MetricOptions}
        # A server's answer has its keys sorted and doesn't tell 1.0 from 1, so a loaded model's is made the same.
        contract = json.loads(json.dumps(self.model.contract, sort_keys=True), parse_float=_number)
        return {
            "model": {"name": self.model.name, "digest": self.model.digest},
            "contract": {key: value for key, value in contract.items() if key not in CHANGE_NO_SCORE}
            | {"labels": self.model.labels},
            "method": self.method,
            "set of options": self.options,
            "seed": self.seed,
            "version": self.model.version,
            "set of defaults": {
                part: {name: option.default for name, option in schema.model_fields.items()}
                for part, schema in schemas.items()
            },
        }

    def examine(self, item: Item, earlier: str | None, *, faithfulness: bool) -> Outcome | None:
        """None if nothing has changed since the record with the fingerprint `earlier`."""
        try:
            image, region, fingerprint = _read_item(item, faithfulness)
            return None if fingerprint == earlier else self._call(item, image, region, fingerprint, faithfulness)
        except MasklightError as failure:
            if isinstance(failure, AuditError) or not failure.reason.is_about_the_image:
                raise
            return Outcome(Record(name=item.name, label=item.label, fingerprint="", error=str(failure)))

    def _call(self, item: Item, image: bytes, region: bytes, fingerprint: str, faithfulness: bool) -> Outcome:
        where = {"region": item.box or region} if item.has_region else {"segment": True}
        common: dict[str, Any] = {
            "seed": seed_of(item, self.seed),
            "model_digest": self.model.digest,
            **where,
        } | self.stop
        metrics: list[Any] = ["ablation", *["insertion-deletion", "neutral"] * faithfulness]
        (scored,) = self.explainer.compare(
            image,
            methods=[self.method],
            metrics=metrics,
            baselines=faithfulness,
            **common,
            **self.options,
        ).values()
        _check_version(scored.provenance.version)
        explanation = cast(Explanation, scored.explanation)
        seen, without = explanation.seen, scored.ablations.get(ALL_OBJECTS)
        candidates = [scored, *_by_name(scored.baselines).values()]
        record = Record(
            name=item.name,
            label=item.label,
            fingerprint=fingerprint,
            truth=class_of(item.label, self.model.labels),
            prediction=cast(int, scored.target),
            score=scored.score,
            stability=explanation.stability,
            forwards=scored.forwards,
            seen=(seen.row_start, seen.row_stop, seen.column_start, seen.column_stop),
            evidence_share=_by_name(explanation.evidence_share),
            area_share=_by_name(explanation.area_share),
            replaced={name: (each.top_class, each.score) for name, each in _by_name(scored.ablations).items()},
            overall={each.name: each.overall for each in candidates if each.overall is not None},
            neutral={each.name: each.neutral for each in candidates if each.neutral is not None},
            warnings=scored.warnings + ([NO_VEHICLE] if explanation.area_share.get(CLUTTER) == 1 else []),
        )
        maps = {False: explanation.saliency}
        if record.misclassified:
            of_image = {key: self.options[key] for key in self.options.keys() & OF_THE_IMAGE}
            of_truth = self.explainer.explain(
                image, target=cast(int, record.truth), versus=record.prediction, **self.method, **common, **of_image
            )
            maps[True] = of_truth.saliency
            record = replace(record, forwards=record.forwards + of_truth.forwards, contrastive=True)
        probabilities = without.probabilities.astype("<f4").tobytes() if without else b""
        return Outcome(record, maps, _thumbnail(explanation), probabilities)


def _by_name(figures: dict[str, Any]) -> dict[str, Any]:
    """In the order of a server's answer."""
    return dict(sorted(figures.items()))


def _number(text: str) -> float:
    return int(float(text)) if float(text).is_integer() else float(text)


def _thumbnail(explanation: Explanation) -> bytes:
    """Of the part that the model sees."""
    picture, seen = Image.fromarray(cast(Backdrop, explanation.backdrop).picture), explanation.seen
    rows, columns = np.divide((picture.height, picture.width), explanation.saliency.shape)
    left, top = int(seen.column_start * columns), int(seen.row_start * rows)
    small = picture.crop((left, top, math.ceil(seen.column_stop * columns), math.ceil(seen.row_stop * rows)))
    small.thumbnail((THUMBNAIL, THUMBNAIL))
    small.convert("L").save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def is_unchanged(item: Item, fingerprint: str | None, faithfulness: bool) -> bool:
    try:
        return _read_item(item, faithfulness)[2] == fingerprint
    except InvalidInput:
        return False


def _read_item(item: Item, faithfulness: bool) -> tuple[bytes, bytes, str]:
    """The image, the region and their fingerprint."""
    if item.problem:
        raise InvalidInput(item.problem)
    image, region = (b"" if source is None else _read(source) for source in (item.image, item.region))
    described = repr((item.label, item.box, faithfulness, len(image))).encode()
    return image, region, hashlib.sha256(described + image + region).hexdigest()[:32]


def _read(source: Any) -> bytes:
    """A file's bytes, or an array's as NumPy would save it."""
    if isinstance(source, bytes):
        return source
    if not isinstance(source, Path):
        np.save(file := io.BytesIO(), np.asarray(source))
        return file.getvalue()
    try:
        if not source.is_file() or source.stat().st_size > LARGEST_FILE:
            raise InvalidInput(f"{source.name!a} is {'too large' if source.is_file() else 'missing'}")
        return source.read_bytes()
    except OSError as failure:
        raise InvalidInput(f"can't read {source.name!a}: {failure.strerror}") from None


def _check_version(version: str) -> None:
    """The defaults that the audit records are this installation's."""
    if version != __version__:
        raise AuditError(f"a server runs Masklight {version or '0.1.0'}, and an audit needs this one, {__version__}")


def make_examiner(explainer: Explainer, given: dict[str, Any]) -> Examiner:
    info, options = explainer.info(), {key: value for key, value in given.items() if value is not None}
    _check_version(info.version)
    options["method"] = method_name(options.get("method"))
    if taken := options.keys() & NOT_OF_AN_AUDIT:
        raise AuditError(f"{min(taken)}: an audit takes no such option")
    seed = int(options.pop("seed", 0))
    others = {
        key: options.pop(key) for key in sorted(options.keys() & (OF_THE_IMAGE | MetricOptions.model_fields.keys()))
    }
    return Examiner(explainer, info, {"method": options.pop("method")} | options, others, seed)


def class_of(label: str, labels: list[str]) -> int | None:
    """None unless the label names one class."""
    matches = classes_labelled(label, [composed(name) for name in labels])
    return matches[0] if label and len(matches) == 1 else None
