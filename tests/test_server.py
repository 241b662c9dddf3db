"""The server as gRPC, Prometheus and a process manager see it."""

import signal
import subprocess
import threading

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

import masklight
from masklight_client import Client, DeadlineExceeded, InvalidArgument, NotFound
from masklight_client.calls import Call
from masklight_client.v1 import masklight_pb2 as pb
from tests.helpers import metric, noise
from tests.processes import MASKLIGHT, serving, wait_until

ENDLESS = {"method": "rise", "masks": 100_000}
LARGE = noise(300, 300)


def test_health_and_reflection(server):
    with grpc.insecure_channel(server.address) as channel:
        for service in ("", "masklight.v1.MasklightService"):
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
            assert reply.status == health_pb2.HealthCheckResponse.SERVING
        file = ProtoReflectionDescriptorDatabase(channel).FindFileContainingSymbol("masklight.v1.MasklightService")
    assert {"Explain", "Evaluate", "Predict", "ListModels"} <= {method.name for method in file.service[0].method}


def test_metrics_count_calls_latency_and_forwards(server, client, tank):
    def counts():
        return [
            metric(server.metrics_url, "masklight_calls_total", rpc="Explain", model="simulated", code="OK"),
            metric(server.metrics_url, "masklight_calls_total", model="", code="NOT_FOUND"),
            metric(server.metrics_url, "masklight_call_seconds_count", rpc="Explain"),
            metric(server.metrics_url, "masklight_forwards_total", model="simulated"),
        ]

    before = counts()
    client.explain("simulated", tank.pixels, method="rise", masks=40)
    with pytest.raises(NotFound):
        client.explain("a caller's text", tank.pixels)
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [1, 1, 2, 41]


def stop_by_deadline(client):
    with pytest.raises(DeadlineExceeded):
        client.explain("radar", LARGE, timeout=0.3, **ENDLESS)


def stop_by_cancel(client):
    def interrupt(done, planned):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.explain("radar", LARGE, progress=interrupt, **ENDLESS)


@pytest.mark.parametrize("stop", [stop_by_deadline, stop_by_cancel])
def test_a_deadline_or_a_cancel_stops_the_work(stop, server, client):
    def counts():
        return [metric(server.metrics_url, f"masklight_{name}_total", model="radar") for name in ("calls", "forwards")]

    calls, forwards = counts()
    stop(client)
    wait_until(lambda: counts()[0] > calls)
    assert counts()[1] - forwards < ENDLESS["masks"] / 4


def test_a_cancelled_job_finishes_only_the_batches_that_have_begun(simulated, tank):
    job = masklight.Job(progress=lambda done, planned: job.cancel() if done > 1 else None)
    with pytest.raises(masklight.Cancelled):
        simulated.explain(tank.pixels, job=job, **ENDLESS)
    device = simulated.black_box.network.device
    assert job.forwards <= 1 + 2 * device.workers.count * device.batch_size(tank.pixels.size)


def test_progress_rises_towards_the_plan(client):
    reports = []

    def follow(done, planned):
        reports.append((done, planned))
        if done > 1 and len(reports) > 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.explain("radar", LARGE, progress=follow, **ENDLESS)
    assert reports == sorted(reports)
    assert reports[-1][1] == 100_001


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (None, "image: missing"),
        ({"tensor": {"dtype": "O", "shape": [1], "data": bytes(8)}}, "image.dtype: choose among"),
        ({"tensor": {"dtype": "uint8", "shape": [-1, -1], "data": bytes(1)}}, "image.shape: "),
        ({"tensor": {"dtype": "uint8", "shape": [2**40, 2**40], "data": bytes(4)}}, "image.data: .* not 4"),
    ],
)
def test_a_malformed_message_is_an_invalid_argument(image, message, client):
    with pytest.raises(InvalidArgument, match=message):
        client._run(Call("Explain", pb.ExplainRequest(model="simulated", image=image), str))


def test_serve_takes_settings_from_the_environment_and_finishes_its_calls_on_sigterm(model_folder, tmp_path):
    settings = {"MASKLIGHT_MODELS": str(model_folder), "MASKLIGHT_MAX_MASKS": "3000"}
    with serving(tmp_path / "log", **settings) as running, Client(running.address) as client:
        assert running.address.startswith("127.0.0.1:")
        assert "device auto: took" in running.log.read_text()
        assert "can't serve 'broken'" in running.log.read_text()
        with pytest.raises(InvalidArgument, match="over the limit of 3,000 masks"):
            client.explain("radar", LARGE, masks=3001)

        signalled = threading.Event()

        def terminate_once(done, planned):
            if not signalled.is_set():
                signalled.set()
                running.process.send_signal(signal.SIGTERM)

        assert client.explain("radar", LARGE, method="rise", masks=3000, progress=terminate_once).forwards == 3001
        assert signalled.is_set()
        assert running.process.wait(30) == 0


def test_a_port_in_use_is_an_error(server, model_folder):
    port = server.address.rpartition(":")[2]
    command = [*MASKLIGHT, "serve", "--models", model_folder, "--port", port, "--metrics-port", "0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert f"can't listen on 127.0.0.1:{port}" in result.stderr
