"""Error bars against reruns, and the budgets that stop on them."""

import asyncio
import itertools

import numpy as np
import pytest

from masklight.budget import Budget
from masklight_client import AsyncClient
from tests import graphs
from tests.helpers import correlation, metric, noise
from tests.processes import wait_until

SAMPLING = ["auto", "rise", "c-rise", "mfpp", "lime"]


@pytest.mark.parametrize(
    "options", [*({"method": method} for method in SAMPLING), {"method": "rise", "estimator": "paper"}], ids=str
)
def test_stability_and_standard_errors_match_thirty_reruns(options, load):
    model, image = load(graphs.cnn()), noise(24, 32, 3)
    runs = [model.explain(image, masks=400, seed=seed, standard_error=True, **options) for seed in range(30)]
    reruns = np.mean([correlation(one.saliency, other.saliency) for one, other in itertools.combinations(runs, 2)])
    assert np.mean([run.stability for run in runs]) == pytest.approx(reruns, abs=0.1)
    long_run = model.explain(image, masks=10_000, seed=30, **options).saliency
    assert 0.9 <= np.mean([np.abs(run.saliency - long_run) <= 1.96 * run.standard_error for run in runs]) <= 0.99


def test_a_method_that_draws_nothing_is_stable(simulated, tank):
    found = simulated.explain(tank.pixels, method="grad-cam", standard_error=True, time_budget=1)
    assert (found.stability, found.standard_error.max()) == (1, 0)
    assert found.warnings == ["time_budget has no effect on grad-cam"]
    assert simulated.explain(tank.pixels, masks=9).standard_error is None


@pytest.mark.parametrize(
    "options", [*({"method": name} for name in SAMPLING), {"method": "mfpp", "upscaling_offset": 1}], ids=str
)
def test_each_map_of_a_stream_is_that_of_its_mask_count_and_costs_no_more(options, simulated, tank):
    stream = list(simulated.explain_stream(tank.pixels, masks=300, **options))
    assert [each.options["masks"] for each in stream] == [32, 64, 128, 256, 300]
    for each in stream:
        alone = simulated.explain(tank.pixels, masks=each.options["masks"], **options)
        np.testing.assert_allclose(each.saliency, alone.saliency, atol=1e-4 * np.abs(alone.saliency).max())
    assert stream[-1].forwards == alone.forwards + (4 * 5 if options["method"] == "c-rise" else 0)


@pytest.mark.parametrize("method", SAMPLING)
def test_a_budget_may_add_one_mask_at_a_time(method, simulated, tank, monkeypatch):
    expected = simulated.explain(tank.pixels, method=method, masks=14).saliency
    monkeypatch.setattr(Budget, "counts", lambda *_, **__: range(2, 15))
    found = simulated.explain(tank.pixels, method=method, masks=14).saliency
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("method", SAMPLING)
def test_a_time_budget_records_the_mask_count_that_repeats_it(method, client, tank):
    timed = client.explain("simulated", tank.pixels, method=method, time_budget=0.05)
    again = client.explain("simulated", tank.pixels, method=method, **timed.options)
    assert timed.options["masks"] < 100_000
    np.testing.assert_allclose(timed.saliency, again.saliency, atol=1e-4 * np.abs(again.saliency).max())
    assert client.explain("simulated", tank.pixels, method=method, time_budget=500, masks=40).options["masks"] == 40


def test_min_stability_stops_at_the_first_stable_map_or_warns(simulated, tank):
    *before, last = simulated.explain_stream(tank.pixels, method="rise", min_stability=0.95)
    assert max(each.stability for each in before) < 0.95 <= last.stability
    assert simulated.explain(tank.pixels, method="rise", min_stability=0.95).forwards == last.forwards
    short = simulated.explain(tank.pixels, method="rise", min_stability=0.999, masks=200)
    assert "after 200 masks, short of the aim" in short.warnings[0]


def test_a_stream_sharpens_through_the_sdk_and_ends_when_the_caller_leaves(server, client, tank):
    async def collect():
        async with AsyncClient(server.address) as other:
            return [each.stability async for each in other.explain_stream("simulated", tank.pixels, masks=1024)]

    stabilities = asyncio.run(collect())
    assert len(stabilities) == 6
    assert (
        stabilities[0]
        < stabilities[-1]
        == pytest.approx(client.explain("simulated", tank.pixels, masks=1024).stability)
    )

    before = metric(server.metrics_url, "masklight_forwards_total", model="radar")
    for each in client.explain_stream("radar", noise(300, 300), method="rise", masks=100_000):
        assert each.options["masks"] == 32
        break
    wait_until(lambda: metric(server.metrics_url, "masklight_forwards_total", model="radar") > before)
    assert metric(server.metrics_url, "masklight_forwards_total", model="radar") - before < 25_000
