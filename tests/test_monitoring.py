"""The metrics, the alerts and the dashboard, with a real Prometheus."""

import json
import re
import subprocess
import urllib.parse
from pathlib import Path

import numpy as np
import pytest
import yaml

from masklight_client import Client
from tests import graphs
from tests.helpers import fetch, metric, noise, program, prometheus
from tests.processes import wait_until

DEPLOY = Path(__file__).parents[1] / "deploy"


def test_the_reasoning_of_each_class_is_measured(start_server, tank):
    server = start_server()
    with Client(server.address) as client:
        found = client.explain("simulated", tank.pixels, region=tank.regions)
        client.evaluate("simulated", tank.pixels, noise(64, 64), target=0, region=tank.regions)  # not the model's map
        flat = client.explain("simulated", np.zeros((64, 64)), target="truck", region=tank.regions)

    def of(label, name):
        return metric(server.metrics_url, f"masklight_{name}", **{"model": "simulated", "class": label})

    assert of("tank", "target_evidence_share_sum") == pytest.approx(found.evidence_share["target"])
    assert of("tank", "stability_sum") == pytest.approx(found.stability)
    assert metric(server.metrics_url, "masklight_confidence_sum") == pytest.approx(found.score + flat.top_score)
    assert [of(label, "uninformative_maps_total") for label in ("tank", "truck")] == [0, 1]
    assert of("truck", "target_evidence_share_count") == 0


def test_class_labels_are_bounded(start_server, tmp_path):
    graphs.save(graphs.affine(np.eye(64).reshape(64, 1, 8, 8), np.zeros(64)), tmp_path / "m.onnx")
    server = start_server(tmp_path)
    with Client(server.address) as client:
        for image in np.eye(64).reshape(64, 8, 8):
            client.predict("m", image)
    assert fetch(server.metrics_url)[1].count("masklight_confidence_count{") == 51
    assert metric(server.metrics_url, "masklight_confidence_count", **{"class": "(other)"}) == 14


def test_a_cpu_where_a_gpu_was_meant_shows(start_server, monkeypatch):
    monkeypatch.setenv("NVIDIA_VISIBLE_DEVICES", "all")
    url = start_server().metrics_url
    assert metric(url, "masklight_gpu_unused") == metric(url, "masklight_info", device="cpu") == 1


def test_the_alerts_fire_when_they_should():
    subprocess.run([program("promtool"), "test", "rules", DEPLOY / "prometheus/alerts.test.yml"], check=True)


def test_prometheus_scrapes_the_server_and_every_dashboard_query_has_data(server, client, tank, tmp_path):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [urllib.parse.urlsplit(server.metrics_url).netloc]
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    queries = {target["expr"].replace("$__rate_interval", "1m") for panel in panels for target in panel["targets"]}

    def all_have_data():
        client.explain("simulated", tank.pixels, masks=20, region=tank.regions)
        return has_data("up == 1") and all(map(has_data, queries))

    with prometheus(config, tmp_path) as has_data:
        wait_until(all_have_data, 60)
        assert not has_data("masklight_misspelt")
    for name in set(re.findall(r"masklight_\w+", (DEPLOY / "prometheus/alerts.yml").read_text())):
        assert f"\n{name}" in fetch(server.metrics_url)[1]
