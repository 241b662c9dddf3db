"""Starting programs, the server above all. It imports only the standard library, so that any environment can use it."""

import contextlib
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass

MASKLIGHT = [sys.executable, "-m", "masklight_cli"]


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


@dataclass(frozen=True)
class ServerProcess:
    process: subprocess.Popen
    address: str
    metrics_url: str
    log: os.PathLike


@contextlib.contextmanager
def serving(log, *arguments, masklight=MASKLIGHT, **environment):
    """`masklight serve` on free ports, as a process of its own that logs to a file."""
    environment = os.environ | {"MASKLIGHT_PORT": "0", "MASKLIGHT_METRICS_PORT": "0"} | environment
    with log.open("wb") as file, running(*masklight, "serve", *arguments, stderr=file, env=environment) as process:

        def listening():
            assert process.poll() is None, log.read_text()
            return re.search(r"listening on (\S+), metrics at (\S+/metrics)", log.read_text())

        yield ServerProcess(process, *wait_until(listening, 120).groups(), log)
