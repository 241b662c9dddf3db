"""An audit's options, checked and sorted by what they apply to."""

import json
from dataclasses import dataclass
from typing import Any

from masklight.auditing.served import check_version
from masklight.auditing.sources import AuditError
from masklight.backends.black_box import CHANGE_NO_SCORE
from masklight.calls.explain import COMMON_OPTIONS, method_name
from masklight.core.schema import Schema
from masklight.methods import METHODS
from masklight.metrics.options import MetricOptions
from masklight_api import ModelInfo

NOT_OF_AN_AUDIT = frozenset(
    [
        *("metrics", "baselines", "target", "window", "region", "segment", "time_budget", "model_digest", "job"),
        *("progress", "versus", "segments"),
    ]
)
OF_THE_IMAGE = frozenset(["input", "region_labels"])
OF_THE_CALL = frozenset(["timeout", "request_id"])


@dataclass(frozen=True)
class Plan:
    model: ModelInfo
    method: dict[str, Any]  # its name, under "method", and its options
    of_images: dict[str, Any]
    of_metrics: dict[str, Any]
    seed: int
    maps: bool

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the results. Those with other settings are never mixed."""
        schemas: dict[str, type[Schema]] = {"method": METHODS[self.method["method"]].options, "metrics": MetricOptions}
        contract = {key: value for key, value in as_served(self.model.contract).items() if key not in CHANGE_NO_SCORE}
        return {
            "model": {"name": self.model.name, "digest": self.model.digest},
            "contract": contract | {"labels": self.model.labels},
            "method": self.method,
            "set of options": dict(sorted((self.of_images | self.of_metrics).items())),
            "seed": self.seed,
            "choice of maps": self.maps,
            "version": self.model.version,
            "set of defaults": {
                part: {name: option.default for name, option in schema.model_fields.items()}
                for part, schema in schemas.items()
            },
        }


def make_plan(model: ModelInfo, given: dict[str, Any], *, maps: bool) -> Plan:
    """A wrong option is refused before any work, also where no map would use it."""
    check_version(model.version)
    if "detector" in model.contract:
        raise AuditError(f"{model.name} is a detector, and an audit is of a classifier on chips")
    options = {key: value for key, value in given.items() if value is not None}
    if taken := options.keys() & NOT_OF_AN_AUDIT:
        raise AuditError(f"{min(taken)}: an audit takes no such option")
    method, seed = method_name(options.pop("method", None)), int(options.pop("seed", 0))
    of_images, of_metrics = (
        {key: options.pop(key) for key in options.keys() & keys}
        for keys in (OF_THE_IMAGE, set(MetricOptions.model_fields))
    )
    MetricOptions.parse(of_metrics)
    METHODS[method].options.parse({key: options[key] for key in options.keys() - COMMON_OPTIONS - OF_THE_CALL})
    return Plan(model, {"method": method} | options, of_images, of_metrics, seed, maps)


def as_served(values: dict[str, Any]) -> dict[str, Any]:
    """A server's answer has its keys sorted and doesn't tell 1.0 from 1, so a loaded model's is made the same."""

    def number(text: str) -> float:
        return int(float(text)) if float(text).is_integer() else float(text)

    same: dict[str, Any] = json.loads(json.dumps(values, sort_keys=True), parse_float=number)
    return same
