"""Sharing the workers, and refusing what doesn't fit."""

import asyncio
import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from masklight import Limits
from masklight.core.workers import Account, Workers
from masklight_cli.demo.samples import save_samples
from masklight_client import AsyncClient, Client, InvalidArgument, Overloaded, ResourceExhausted, Unavailable
from tests.helpers import fetch, free_port, in_flight, metric, noise
from tests.processes import wait_until

LONG = {"method": "rise", "masks": 100_000}


def test_a_new_call_overtakes_long_ones_which_take_turns():
    workers, release, order = Workers(1), threading.Event(), []
    workers.submit(release.wait, Account())
    accounts = {"long": Account(9), "longer": Account(99), "new": Account()}
    names = ["longer", "long", "longer", "long", "new"]
    futures = [workers.submit(functools.partial(order.append, name), accounts[name]) for name in names]
    release.set()
    for future in futures:
        future.result()
    assert order == ["new", "longer", "long", "longer", "long"]


@pytest.mark.parametrize(
    ("settings", "calls", "cause"),
    [
        ({"max_calls": 2}, 2, "2 calls are running"),
        ({"max_queued_bytes": 10_000}, 2, "bytes are in memory"),
        ({"max_queued_seconds": 0.001}, 4, "would wait"),
    ],
)
def test_overload_is_refused_with_a_delay_while_health_answers(settings, calls, cause, start_server, simulated, tank):
    simulated.warm_up()
    server = start_server(**settings)
    with Client(server.address, retries=0) as client, grpc.insecure_channel(server.address) as channel:
        with in_flight(server, simulated, calls, tank.pixels, **LONG):
            with pytest.raises(Overloaded, match=f"overloaded: .*{cause}") as refusal:
                client.explain("simulated", tank.pixels, **LONG)
            assert (refusal.value.code, 0.1 <= refusal.value.retry_after <= 10) == (
                grpc.StatusCode.RESOURCE_EXHAUSTED,
                True,
            )
            assert health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=20).status == 1
            assert fetch(server.metrics_url.replace("metrics", "readyz"))[0] == 200
            assert metric(server.metrics_url, "masklight_queued_work_seconds") > 0.1
        wait_until(lambda: metric(server.metrics_url, "masklight_calls_in_flight") == 0)
        assert client.predict("simulated", tank.pixels).label == "tank"


def test_a_small_call_gets_in_where_a_long_one_would_not(start_server, simulated, tank):
    simulated.warm_up()
    server = start_server(
        max_queued_seconds=4 * 20_000 * simulated.seconds_a_forward / simulated.black_box.network.device.workers.count
    )
    with Client(server.address, retries=0) as client, ThreadPoolExecutor(1) as thread:
        with in_flight(server, simulated, 4, tank.pixels, **LONG):
            with pytest.raises(Overloaded):
                client.explain("simulated", tank.pixels, **LONG)
            small = thread.submit(client.explain, "simulated", tank.pixels)
            wait_until(lambda: metric(server.metrics_url, "masklight_queued_batches") == 5)
        assert small.result().label == "tank"


def test_too_large_is_told_apart_from_overload(start_server, tmp_path):
    save_samples(tmp_path)
    with Client(start_server(tmp_path, Limits(bytes=20_000)).address) as client:
        with pytest.raises(InvalidArgument, match="over the limit of 20,000 bytes"):
            client.predict("simulated", noise(200, 200))
        with pytest.raises(ResourceExhausted, match="larger than max") as refusal:
            client.predict("simulated", noise(2000, 2000))
    assert not isinstance(refusal.value, Overloaded)


def test_the_sdk_retries_a_large_image_until_there_is_room(start_server, simulated, tank):
    server = start_server(max_calls=1)
    with Client(server.address, retries=20) as client, ThreadPoolExecutor(1) as thread:
        with in_flight(server, simulated, 1, tank.pixels, masks=9):
            window = {"row_start": 1500, "row_stop": 1564, "column_start": 1500, "column_stop": 1564}
            call = thread.submit(client.predict, "simulated", np.pad(tank.pixels, 1500), window=window)
            wait_until(lambda: metric(server.metrics_url, "masklight_calls_total", code="RESOURCE_EXHAUSTED") >= 2)
        assert call.result().label == "tank"


def test_calls_take_turns_over_replicas_and_skip_a_dead_one(start_server, tank):
    first, second = start_server(), start_server()
    with Client([first.address, second.address]) as client:
        for _ in range(6):
            client.predict("simulated", tank.pixels)
        assert [metric(each.metrics_url, "masklight_calls_total") for each in (first, second)] == [3, 3]
        first.stop()
        assert [client.predict("simulated", tank.pixels).label for _ in range(2)] == ["tank"] * 2
    with Client(f"127.0.0.1:{free_port()}", retries=1) as client, pytest.raises(Unavailable):
        client.list_models()


def test_explain_many_keeps_the_order_and_the_rest_when_one_fails(start_server, simulated):
    server = start_server(max_calls=3)
    images = [noise(64, 64, seed=seed) for seed in range(20)]
    images[7] = b"no image"

    async def in_a_loop():
        async with AsyncClient(server.address) as client:
            return await client.explain_many("simulated", iter(images), concurrency=3, masks=9, target=1)

    with Client(server.address) as client:
        blocking = client.explain_many("simulated", iter(images), concurrency=3, masks=9, target=1)
    for results in (blocking, asyncio.run(in_a_loop())):
        assert isinstance(results.pop(7), InvalidArgument)
        expected = [simulated.predict(image).probabilities[1] for image in images[:7] + images[8:]]
        assert [each.score for each in results] == pytest.approx(expected)
    assert metric(server.metrics_url, "masklight_calls_total", code="RESOURCE_EXHAUSTED") == 0
