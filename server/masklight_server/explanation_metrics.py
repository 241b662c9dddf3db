"""Prometheus metrics of the models' reasoning, by model and class."""

import threading
from collections import defaultdict

from prometheus_client import CollectorRegistry, Counter, Histogram

from masklight import Explanation
from masklight.images.regions import CLUTTER, TARGET

SHARES = (0.1, 0.25, 0.5, 0.75, 0.9)
MOST_CLASSES = 50  # for each model; ImageNet's thousand would swamp Prometheus
LABELS = ("model", "class")


class ExplanationMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def histogram(name: str, description: str) -> Histogram:
            return Histogram(f"masklight_{name}", description, LABELS, buckets=SHARES, registry=registry)

        self._confidence = histogram("confidence", "The top class's probability.")
        self._stability = histogram("stability", "A map's expected correlation with a rerun.")
        self._on_target = histogram("target_evidence_share", "A map's evidence on the target, where a region came.")
        self._uninformative = Counter(
            "masklight_uninformative_maps", "Maps without information.", LABELS, registry=registry
        )
        self._classes: defaultdict[str, set[str]] = defaultdict(set)
        self._lock = threading.Lock()

    def observe_prediction(self, model: str, label: str, score: float) -> None:
        self._confidence.labels(model, self._bounded(model, label) if label else "(nothing)").observe(score)

    def observe_map(self, model: str, explanation: Explanation) -> None:
        group = isinstance(explanation.target, tuple)
        labels = (model, "(group)" if group else self._bounded(model, explanation.label))
        self._stability.labels(*labels).observe(explanation.stability)
        self._uninformative.labels(*labels).inc(not explanation.informative)
        shares = explanation.evidence_share
        if explanation.informative and any(shares.values()):
            self._on_target.labels(*labels).observe(shares.get(TARGET, 1 - shares.get(CLUTTER, 0)))

    def _bounded(self, model: str, label: str) -> str:
        with self._lock:
            if len(self._classes[model]) < MOST_CLASSES:
                self._classes[model].add(label)
            return label if label in self._classes[model] else "(other)"
