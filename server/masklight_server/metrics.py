"""Prometheus metrics. Every label has a bounded set of values: none comes from a caller."""

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.calls = Counter("masklight_calls", "Finished calls.", ["rpc", "model", "code"], registry=registry)
        self.latency = Histogram(
            "masklight_call_seconds", "Time to answer a call.", ["rpc", "model"], buckets=SECONDS, registry=registry
        )
        self.forwards = Counter("masklight_forwards", "Images that went through a model.", ["model"], registry=registry)
