"""Prometheus metrics of the service. Every label has a bounded set of values: none comes from a caller."""

import os
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from masklight import __version__
from masklight.devices.device import Device
from masklight.devices.nvidia import nvidia_driver
from masklight_server.admission import Admission
from masklight_server.memory import Memory
from masklight_server.store import Store

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics(Collector):
    def __init__(self, store: Store, admission: Admission, memory: Memory, device: Device) -> None:
        self._memory = memory
        self._store = store
        self._admission = admission
        self._device = device
        # NVIDIA's container runtime reads this variable, and the CUDA image sets it.
        self._gpu_meant = bool(nvidia_driver()) or os.environ.get("NVIDIA_VISIBLE_DEVICES", "void") not in ("", "void")
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.calls = Counter("masklight_calls", "Finished calls.", ["rpc", "model", "code"], registry=registry)
        self.latency = Histogram(
            "masklight_call_seconds", "Time to answer a call.", ["rpc", "model"], buckets=SECONDS, registry=registry
        )
        self.queue_wait = Histogram(
            "masklight_queue_wait_seconds", "Time that a call waited for workers.", buckets=SECONDS, registry=registry
        )
        self.forwards = Counter("masklight_forwards", "Images that went through a model.", ["model"], registry=registry)
        self.loads = Counter("masklight_model_loads", "Changes to the models.", ["model", "outcome"], registry=registry)
        registry.register(self)

    def collect(self) -> Iterator[Metric]:
        device, admission = self._device, self._admission
        gauges = {
            "calls_in_flight": ("Calls that have been admitted.", admission.calls),
            "queued_batches": ("Batches that wait for a worker.", device.workers.waiting),
            "queued_bytes": ("The size of the admitted requests.", admission.bytes),
            "memory_limit_bytes": ("What the server keeps its memory under.", self._memory.limit),
            "memory_reserved_bytes": ("What running calls may yet allocate.", self._memory.reserved),
            "queued_work_seconds": ("The time to finish the admitted calls.", sum(admission.seconds_left())),
            "device_workers": ("Threads that run batches.", device.workers.count),
            "gpu_unused": (
                "1 if a GPU is there or was asked for, but not used.",
                self._gpu_meant and device.name == "cpu",
            ),
            "models": ("Models that are served.", len(self._store.models)),
            "models_failed": ("Model files whose latest version didn't load.", len(self._store.failures)),
        }
        for name, (description, value) in gauges.items():
            yield GaugeMetricFamily(f"masklight_{name}", description, value)
        yield CounterMetricFamily("masklight_device_busy_seconds", "Summed over workers.", device.workers.busy_seconds)
        info = GaugeMetricFamily("masklight_info", "The device in use, and the version.", labels=["device", "version"])
        info.add_metric([device.name, __version__], 1)
        yield info
