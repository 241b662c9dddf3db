"""Hung models, stalled callers and long phases cost only their own calls."""

import contextlib
import signal
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc_reflection.v1alpha import reflection
from threadpoolctl import threadpool_info, threadpool_limits

import masklight
from masklight.core.blas import one_blas_thread
from masklight.core.call import Call
from masklight_cli.demo.samples import save_data_set, save_samples
from masklight_client import Client, DeadlineExceeded, FailedPrecondition, Unauthenticated
from masklight_client.wire import SERVICE
from masklight_server import callers
from tests import graphs
from tests.helpers import fetch, free_port, metric, noise, workers_held
from tests.processes import MASKLIGHT, running, serving, wait_until

WHITE = np.ones((8, 8))


def hanging(above):
    """It loops for ever on an image whose darkest pixel lies above this."""
    body = """f = Flatten(x) low = ReduceMin<keepdims = 0>(x) go = Greater(low, above)
              y = Loop(turns, go, f) <body = step (int64 i, bool on, float[N,64] a) => (bool still, float[N,64] b) {
                  still = Identity(on) b = Sin(a) }>"""
    return graphs.graph("(float[N,1,8,8] x) => (float[N,64] y)", body, above=float(above), turns=10**15)


@pytest.fixture
def folder(tmp_path):
    save_samples(tmp_path / "models")
    graphs.save(hanging(0.99), tmp_path / "models/loop.onnx", 'output = "logits"')
    return tmp_path / "models"


def test_a_timeout_stops_a_hung_forward_with_or_without_a_job(load):
    model = load(hanging(0.99), 'output = "logits"')
    for job in (None, masklight.Job()):
        with pytest.raises(masklight.Cancelled, match="timeout"):
            model.predict(WHITE, timeout=0.1, job=job)
    assert model.predict(WHITE / 2, job=job).forwards == 1
    wait_until(lambda: model.black_box.network.device.workers.longest_running == 0)


def test_other_models_answer_while_one_hangs_on_every_worker(start_server, folder, simulated, tank):
    server, workers = start_server(folder), simulated.black_box.network.device.workers
    with ThreadPoolExecutor(workers.count) as threads, Client(server.address, retries=0) as client:
        hung = [threads.submit(client.predict, "loop", WHITE) for _ in range(workers.count)]
        wait_until(lambda: workers.longest_running > 0.5)
        assert client.explain("simulated", tank.pixels).label == "tank"
        assert not any(call.done() for call in hung)
    wait_until(lambda: workers.longest_running == 0)


def test_a_hung_batch_fails_its_call_and_one_that_cannot_be_stopped_fails_liveness(start_server, folder, simulated):
    server = start_server(folder, max_batch_seconds=1)
    liveness = server.metrics_url.replace("metrics", "healthz")
    with Client(server.address) as client, pytest.raises(FailedPrecondition, match="the model hung"):
        client.predict("loop", WHITE)
    assert fetch(liveness)[0] == 200
    with workers_held(simulated):
        wait_until(lambda: fetch(liveness)[0] == 503)
    wait_until(lambda: fetch(liveness)[0] == 200)


def test_a_model_that_hangs_at_load_delays_neither_tokens_nor_other_models_nor_sigterm(folder, tank, tmp_path):
    (tokens := tmp_path / "tokens").write_text("the-old-token")
    options = ["--models", folder, "--token-file", tokens, "--reload-seconds", 0.05, "--max-batch-seconds", 999]
    with serving(tmp_path / "log", *options) as server, Client(server.address, token="the-old-token") as client:
        graphs.save(hanging(-1), folder / "a-stuck.onnx")
        graphs.save(graphs.cnn(), folder / "later.onnx")
        wait_until(lambda: "later" in [info.name for info in client.list_models()])
        tokens.write_text("the-new-token")
        with pytest.raises(Unauthenticated):
            wait_until(lambda: not client.predict("simulated", tank.pixels))
        server.process.terminate()
        assert server.process.wait(20) == 0


def test_a_model_that_hangs_at_the_start_fails_alone(start_server, folder):
    graphs.save(hanging(-1), folder / "stuck.onnx")
    with Client(start_server(folder, max_batch_seconds=1).address) as client:
        errors = {info.name: info.error for info in client.list_models()}
    assert errors == {"loop": None, "simulated": None, "stuck": "the model hung: one batch ran for over 1 s"}


def test_sigterm_is_handled_while_the_server_loads_and_during_an_audit(folder, tmp_path):
    """A container's first process gets no signal that it doesn't handle, and such a death would show as -15."""
    graphs.save(hanging(-1), folder / "stuck.onnx")
    port = free_port()
    with running(*MASKLIGHT, "serve", "--models", folder, "--port", 0, "--metrics-port", port) as server:
        wait_until(lambda: fetch(f"http://127.0.0.1:{port}/readyz")[0] == 503, 120)
        server.terminate()
        assert server.wait(20) == 0

    save_data_set(tmp_path, 30)
    arguments = [tmp_path / "chips", "--model", folder / "simulated.onnx", "--out", tmp_path / "out"]
    for number, code in ((signal.SIGTERM, 143), (signal.SIGINT, 1)):
        maps = len(list(tmp_path.glob("out/maps/*/*")))
        with (
            Path(log := tmp_path / "log").open("w") as file,
            running(*MASKLIGHT, "audit", *arguments, stderr=file, preexec_fn=take_interrupts) as audit,
        ):
            wait_until(lambda maps=maps: len(list(tmp_path.glob("out/maps/*/*"))) > maps, 120)
            audit.send_signal(number)
            assert (audit.wait(20), "Traceback" in log.read_text()) == (code, False)


def take_interrupts():
    signal.signal(signal.SIGINT, signal.default_int_handler)


@contextlib.contextmanager
def silent_calls(address, path, count):
    """Calls whose request never comes."""
    release = threading.Event()
    with grpc.insecure_channel(address) as channel:
        calls = [channel.stream_stream(path)(iter(release.wait, True)) for _ in range(count)]
        try:
            yield calls
        finally:
            release.set()


def test_a_caller_that_stops_sending_or_reading_loses_its_seat_once_another_needs_it(start_server, folder, monkeypatch):
    monkeypatch.setattr(callers, "STALLED_SECONDS", 0.2)
    graphs.save(graphs.cnn(), folder / "colour.onnx", 'fit = "resize"')
    server = start_server(folder, max_calls=1)

    def count(code):
        return metric(server.metrics_url, "masklight_calls_total", code=code)

    with Client(server.address, retries=20) as client, Client(server.address, retries=0) as idle:
        with silent_calls(server.address, f"/{SERVICE.full_name}/Predict", 1):
            wait_until(lambda: metric(server.metrics_url, "masklight_calls_in_flight"))
            assert client.predict("colour", WHITE).forwards == 1
            wait_until(lambda: count("CANCELLED") == 1)
        unread = idle.explain_stream("colour", noise(2500, 2500), method="rise", masks=5000)
        next(unread)
        assert client.predict("colour", WHITE).forwards == 1
        wait_until(lambda: count("CANCELLED") == 2)


def test_a_call_that_ends_without_a_request_is_not_answered_as_an_empty_one(start_server):
    with grpc.insecure_channel(start_server().address) as channel, pytest.raises(grpc.RpcError) as ended:
        next(channel.stream_stream(f"/{SERVICE.full_name}/ListModels")(iter([])))
    assert ended.value.code() == grpc.StatusCode.CANCELLED


@pytest.mark.parametrize("path", [f"/{reflection.SERVICE_NAME}/ServerReflectionInfo", "/grpc.health.v1.Health/Check"])
def test_idle_streams_of_the_side_services_hold_up_no_call(path, start_server, tank):
    server = start_server(max_calls=1)
    with silent_calls(server.address, path, 40), Client(server.address, retries=0) as client:
        time.sleep(0.3)
        assert client.predict("simulated", tank.pixels, timeout=20).label == "tank"


@pytest.mark.parametrize(
    ("path", "message"),
    [(f"/{reflection.SERVICE_NAME}/ServerReflectionInfo", b"\x3a\x00"), ("/grpc.health.v1.Health/Check", b"")],
    ids=["list the services", "check health"],
)
def test_stalled_calls_of_a_side_service_make_way_and_are_no_uploads(path, message, start_server, monkeypatch):
    monkeypatch.setattr(callers, "STALLED_SECONDS", 0.2)
    server = start_server()
    with silent_calls(server.address, path, 1) as (lone,), grpc.insecure_channel(server.address) as channel:
        wait_until(server._callers.stalled)
        assert (lone.is_active(), server._callers.large_uploads()) == (True, {})
        with silent_calls(server.address, path, 20):
            wait_until(lone.done)
            assert next(channel.stream_stream(path)(iter([message]), timeout=20))


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({"method": "lime", "masks": 5200}, 20),
        ({"method": "mfpp", "masks": 300, "levels": 20, "upscaling_offset": 1}, 300),
        ({"method": "rise", "masks": 300, "targets": [0, 1, 2]}, 60),
        ({"method": "c-rise", "masks": 300, "clusters": 30}, 40),
    ],
    ids=lambda value: value["method"] if isinstance(value, dict) else "",
)
def test_the_work_after_the_forwards_checks_for_a_cancel_all_along(options, least, simulated, tank, monkeypatch):
    job, checks, check = masklight.Job(), [], Call.check
    monkeypatch.setattr(Call, "check", lambda call: checks.append(job.done) or check(call))
    simulated.explain(tank.pixels, job=job, **options)
    assert sum(done > options["masks"] for done in checks) >= least
    monkeypatch.undo()
    job = masklight.Job(progress=lambda done, planned: done > options["masks"] and job.cancel())
    with pytest.raises(masklight.Cancelled):
        simulated.explain(tank.pixels, job=job, **options)


def test_a_deadline_frees_a_call_that_is_still_waiting_for_a_worker(start_server, simulated, tank):
    server = start_server()
    with workers_held(simulated, "hung"), Client(server.address) as client:
        with pytest.raises(DeadlineExceeded):
            client.predict("simulated", tank.pixels, timeout=0.2)
        wait_until(lambda: metric(server.metrics_url, "masklight_calls_in_flight") == 0)


def test_overlapping_calls_give_the_host_program_its_blas_threads_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second, ThreadPoolExecutor(1) as host:
        host.submit(threadpool_limits, 2, "blas").result()
        host.shutdown()
        calls = {thread: one_blas_thread() for thread in (first, second)}
        for thread, call in calls.items():
            thread.submit(call.__enter__).result()
        assert threads() == {1}
        for thread, call in calls.items():
            thread.submit(call.__exit__, None, None, None).result()
        assert threads() == {2}


@contextlib.contextmanager
def name_server(addresses):
    """Answers every query for an IPv4 address with the last of these."""

    def answer():
        with contextlib.suppress(OSError):
            while True:
                query, sender = udp.recvfrom(512)
                question = query[12 : query.index(0, 12) + 5]
                wanted = question[-4:-2] == b"\0\1"
                record = struct.pack(">HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(addresses[-1])
                udp.sendto(query[:2] + struct.pack(">5H", 0x8180, 1, wanted, 0, 0) + question + record * wanted, sender)

    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        threading.Thread(target=answer, daemon=True).start()
        yield f"127.0.0.1:{udp.getsockname()[1]}"


def test_the_sdk_finds_a_replica_that_has_moved_within_its_retries(start_server, tank):
    port, addresses = free_port(), ["127.0.0.1"]
    first = start_server(port=port)
    with name_server(addresses) as dns, Client(f"dns://{dns}/replicas.test:{port}") as client:
        assert client.predict("simulated", tank.pixels).label == "tank"
        first.stop()
        addresses.append("127.0.0.2")
        start_server(host="127.0.0.2", port=port)
        assert client.predict("simulated", tank.pixels).label == "tank"
