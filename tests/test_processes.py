"""A server, and an audit, in several processes."""

import signal
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest

from masklight_cli.demo.samples import save_data_set, save_samples
from masklight_client import Client
from tests.helpers import command, fetch, metric
from tests.processes import MASKLIGHT, running, serving, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux spreads a port's connections")


def workers_of(process):
    return [
        each for each in psutil.Process(process.pid).children() if "resource_tracker" not in " ".join(each.cmdline())
    ]


def have_ended(processes):
    return all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in processes)


def test_processes_share_a_port_and_their_metrics_and_drain_together(simulated, tank, tmp_path):
    save_samples(tmp_path)
    options = ("--models", tmp_path, "--processes", "2", "--device", "cpu", "--max-memory", str(2**32))
    with serving(tmp_path / "log", *options) as server, Client(server.address, connections=24) as client:
        served = client.explain_many("simulated", [tank.pixels] * 24)
        for each in served:
            np.testing.assert_allclose(each.saliency, simulated.explain(tank.pixels).saliency, atol=1e-6)
        url = server.metrics_url
        wait_until(lambda: metric(url, "masklight_calls_total", code="OK") == 24)
        assert min(metric(url, "masklight_calls_total", process=number) for number in "01") > 0
        assert metric(url, "masklight_memory_limit_bytes") == 2**32
        assert [fetch(url.replace("metrics", path))[0] for path in ("healthz", "readyz")] == [200, 200]

        stream, children = client.explain_stream("simulated", tank.pixels, masks=5000), workers_of(server.process)
        next(stream)
        server.process.send_signal(signal.SIGTERM)
        assert list(stream)[-1].options["masks"] == 5000
        assert (server.process.wait(20), len(children), have_ended(children)) == (0, 2, True)


@pytest.mark.parametrize("victim", ["child", "parent"])
def test_when_one_process_is_killed_all_end(victim, tmp_path):
    with serving(tmp_path / "log", "--models", tmp_path, "--processes", "2", "--device", "cpu") as server:
        children = workers_of(server.process)
        (children[0] if victim == "child" else server.process).kill()
        assert server.process.wait(20) == (1 if victim == "child" else -signal.SIGKILL)
        wait_until(lambda: have_ended(children))


def test_another_servers_port_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as other:
        line = ["serve", "--models", tmp_path, "--processes", "2", "--port", str(other.getsockname()[1])]
        assert (
            "if it is in use" in subprocess.run([*MASKLIGHT, *line], capture_output=True, text=True, timeout=60).stderr
        )


@pytest.mark.parametrize("victim", ["child", "parent"])
def test_an_audits_processes_end_together_and_it_resumes(victim, simulated, tmp_path):
    if simulated.black_box.network.workers.count == 1:
        pytest.skip("there is one core")
    model, _ = save_samples(tmp_path)
    save_data_set(tmp_path, 10)
    slow = f"audit {tmp_path}/chips --model {model} --device cpu --out {tmp_path}/slow --masks 50000"
    with running(*MASKLIGHT, *slow.split(), stderr=subprocess.PIPE, text=True) as audit:
        children = wait_until(lambda: (tmp_path / "slow/audit.sqlite").exists() and workers_of(audit))
        (children[0] if victim == "child" else audit).kill()
        assert victim == "parent" or "processes was killed" in audit.communicate(timeout=30)[1]
        wait_until(lambda: have_ended(children))
    assert "40 images, 0 failed" in command(slow.replace("--masks 50000", "--no-maps"))
