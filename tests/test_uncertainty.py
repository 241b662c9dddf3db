"""Error bars against reruns, and the budgets that stop on them."""

import asyncio
import itertools
import time

import numpy as np
import pytest

import masklight
from masklight.estimators.regression import Ridge
from masklight.running.budget import Budget
from masklight_cli.demo.samples import sample_chips
from masklight_client import AsyncClient
from tests import graphs
from tests.helpers import correlation, metric, noise
from tests.processes import wait_until

SAMPLING = ["auto", "rise", "c-rise", "mfpp", "lime"]
UNSAMPLED = ["occlusion", "score-cam"]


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


@pytest.mark.parametrize("method", SAMPLING)
@pytest.mark.parametrize(("masks", "fill"), [(16, None), (32, None), (64, "zero"), (600, "speckle"), (600, "clutter")])
def test_stability_never_flatters_at_few_masks_or_under_a_random_fill(method, masks, fill, simulated):
    claimed, measured = [], []
    for index, chip in enumerate(sample_chips()):
        runs = [
            simulated.explain(chip.pixels, method=method, masks=masks, fill=fill, seed=9 * index + n) for n in range(4)
        ]
        claimed += [run.stability for run in runs]
        measured += [correlation(one.saliency, other.saliency) for one, other in itertools.combinations(runs, 2)]
    assert np.mean(claimed) < np.mean(measured) + 0.1
    assert masks < 600 or np.mean(claimed) > np.mean(measured) - 0.2


@pytest.mark.parametrize(
    "options",
    [
        *({"method": name, "masks": 15} for name in SAMPLING),
        *({"method": name, "fill": "speckle"} for name in UNSAMPLED),
    ],
    ids=str,
)
def test_errors_that_cannot_be_estimated_are_said_to_be_unknown(options, client, tank):
    found = client.explain("simulated", np.pad(tank.pixels, 2), standard_error=True, **options)
    assert (found.stability, "error bars are unknown" in found.warnings[-1]) == (0, True)
    np.testing.assert_array_equal(found.standard_error, np.pad(np.full((64, 64), np.inf), 2))


def test_the_regressions_variance_is_that_of_leaving_each_mask_out():
    rng = np.random.default_rng(0)
    features, scores, penalty = rng.random((12, 30)), rng.normal(size=(12, 1)), 0.01 * np.eye(30)
    refits = [
        Ridge(np.delete(features, n, 0), np.delete(scores, n, 0), np.ones(11)).coefficients(penalty) for n in range(12)
    ]
    (estimate,) = Ridge(features, scores, np.ones(12)).estimates(penalty, np.full(30, 1 / 30))
    np.testing.assert_allclose(estimate.variance, 12 * np.var(refits, axis=0)[0], rtol=1e-6)


def test_a_budget_counts_from_the_call_and_a_job_may_serve_several(simulated, tank):
    job = masklight.Job()
    simulated.predict(tank.pixels, job=job)
    time.sleep(1.1)
    found = simulated.explain(tank.pixels, method="rise", time_budget=1, masks=20, job=job)
    assert (found.options["masks"], found.forwards, job.forwards) == (20, 21, 22)


@pytest.mark.parametrize("budget", [{"time_budget": 99}, {"min_stability": 0.9999}])
def test_a_budget_is_not_refused_for_masks_that_nobody_asked_for(budget, load):
    model = load(graphs.cnn(), limits=masklight.Limits(bytes=30_000))
    assert model.explain(noise(24, 32), method="c-rise", grid=10, **budget).options["masks"] == 300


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
