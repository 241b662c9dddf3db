"""The calls that an audit makes for one image."""

import hashlib
import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image

from masklight import __version__
from masklight.contract.classifier import CHANGE_NO_SCORE
from masklight.explain import method_name
from masklight.images.regions import CLUTTER
from masklight.methods import METHODS
from masklight.metrics.ablation import ALL_OBJECTS
from masklight.metrics.protocol import Protocol
from masklight.schema import Schema
from masklight.targets import classes_labelled
from masklight_cli.audit.records import Outcome, Record
from masklight_cli.audit.sources import AuditError, Item, composed, seed_of
from masklight_cli.pictures import read_picture
from masklight_client import (
    Client,
    Explanation,
    FailedPrecondition,
    InvalidArgument,
    ModelInfo,
    Overloaded,
    ResourceExhausted,
)

THUMBNAIL = 128  # pixels, at most
LARGEST_FILE = 2**30  # beyond any server's limit, so not worth reading
NO_VEHICLE = "no vehicle lies in the part that the model sees"
OF_THE_IMAGE = frozenset(["input", "region_labels"])


@dataclass(frozen=True)
class Examiner:
    client: Client
    model: ModelInfo
    method: dict[str, Any]  # the options of the method
    options: dict[str, Any]  # those of the image and of the metrics
    seed: int

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the results. Those with other settings are never mixed."""
        schemas: dict[str, type[Schema]] = {"method": METHODS[self.method["method"]].options, "metrics": Protocol}
        return {
            "model": {"name": self.model.name, "digest": self.model.digest},
            "contract": {key: value for key, value in self.model.contract.items() if key not in CHANGE_NO_SCORE}
            | {"labels": self.model.labels},
            "method": self.method,
            "set of options": self.options,
            "seed": self.seed,
            "version": self.model.version,
            "set of defaults": {
                part: {name: field.default for name, field in schema.model_fields.items()}
                for part, schema in schemas.items()
            },
        }

    def examine(self, item: Item, earlier: str | None, *, faithfulness: bool) -> Outcome | None:
        """None if nothing has changed since the record with the fingerprint `earlier`."""
        try:
            image, region, fingerprint = _read_item(item, faithfulness)
            return None if fingerprint == earlier else self._call(item, image, region, fingerprint, faithfulness)
        except (InvalidArgument, FailedPrecondition, ResourceExhausted) as failure:
            if isinstance(failure, Overloaded) or str(failure).startswith("model"):  # no fault of the image's
                raise
            return Outcome(Record(name=item.name, label=item.label, fingerprint="", error=str(failure)))

    def _call(self, item: Item, image: bytes, region: bytes, fingerprint: str, faithfulness: bool) -> Outcome:
        where = {"region": item.box or region} if item.box or item.region else {"segment": True}
        common: dict[str, Any] = {"seed": seed_of(item, self.seed), "model_digest": self.model.digest, **where}
        metrics = ["ablation", *["insertion-deletion"] * faithfulness]
        (scored,) = self.client.compare(
            self.model.name,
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
            evidence_share=explanation.evidence_share,
            area_share=explanation.area_share,
            replaced={name: (each.top_class, each.score) for name, each in scored.ablations.items()},
            overall={
                each.name: each.overall for each in (scored, *scored.baselines.values()) if each.overall is not None
            },
            warnings=scored.warnings + ([NO_VEHICLE] if explanation.area_share.get(CLUTTER) == 1 else []),
        )
        maps = {False: explanation.saliency}
        if record.misclassified:
            of_image = {key: self.options[key] for key in self.options.keys() & OF_THE_IMAGE}
            of_truth = self.client.explain(
                self.model.name, image, target=cast(int, record.truth), **self.method, **common, **of_image
            )
            maps[True], record = of_truth.saliency, replace(record, forwards=record.forwards + of_truth.forwards)
        probabilities = without.probabilities.astype("<f4").tobytes() if without else b""
        return Outcome(record, maps, self._thumbnail(image, explanation), probabilities)

    def _thumbnail(self, image: bytes, explanation: Explanation) -> bytes:
        picture = read_picture(image, explanation.saliency.shape, input=self.options.get("input"))
        seen = explanation.seen
        small = Image.fromarray(
            (255 * picture[seen.row_start : seen.row_stop, seen.column_start : seen.column_stop]).astype(np.uint8)
        )
        small.thumbnail((THUMBNAIL, THUMBNAIL))
        small.convert("L").save(file := io.BytesIO(), "JPEG", quality=80)
        return file.getvalue()


def is_unchanged(item: Item, fingerprint: str | None, faithfulness: bool) -> bool:
    try:
        return _read_item(item, faithfulness)[2] == fingerprint
    except InvalidArgument:
        return False


def _read_item(item: Item, faithfulness: bool) -> tuple[bytes, bytes, str]:
    """The image, the region and their fingerprint."""
    if item.problem:
        raise InvalidArgument(item.problem)
    image, region = (_read(path) if path else b"" for path in (item.path, item.region))
    described = repr((item.label, item.box, faithfulness, len(image))).encode()
    return image, region, hashlib.sha256(described + image + region).hexdigest()[:32]


def _read(path: Path) -> bytes:
    try:
        if not path.is_file() or path.stat().st_size > LARGEST_FILE:
            raise InvalidArgument(f"{path.name!a} is {'too large' if path.is_file() else 'missing'}")
        return path.read_bytes()
    except OSError as failure:
        raise InvalidArgument(f"can't read {path.name!a}: {failure.strerror}") from None


def _check_version(version: str) -> None:
    """The defaults that the audit records are this command's."""
    if version != __version__:
        raise AuditError(
            f"a server runs Masklight {version or '0.1.0'}, and an audit needs this command's, {__version__}"
        )


def make_examiner(client: Client, model: str, options: dict[str, Any]) -> Examiner:
    served = {info.name: info for info in client.list_models()}
    if model not in served or served[model].error:
        reason = served[model].error if model in served else f"the server has {', '.join(served)}"
        raise AuditError(f"can't use the model {model!r}: {reason}")
    _check_version(served[model].version)
    options["method"] = method_name(options.get("method"))
    if taken := options.keys() & {"metrics", "baselines", "target", "window", "region", "segment", "time_budget"}:
        raise AuditError(f"--option: an audit takes no {min(taken)}")
    seed = int(options.pop("seed", 0))
    others = {key: options.pop(key) for key in sorted(options.keys() & (OF_THE_IMAGE | Protocol.model_fields.keys()))}
    return Examiner(client, served[model], {"method": options.pop("method")} | options, others, seed)


def class_of(label: str, labels: list[str]) -> int | None:
    """None unless the label names one class."""
    matches = classes_labelled(label, [composed(name) for name in labels])
    return matches[0] if label and len(matches) == 1 else None
