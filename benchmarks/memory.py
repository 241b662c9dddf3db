"""Mixes of legal requests that try to take a server past its memory, each on a new server with the default limits.

It exits with 1 if a peak passes 4 GiB, the Helm chart's limit, or if an ordinary call fails afterwards.
"""

import functools
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import grpc
import numpy as np
import onnx

from benchmarks.support.tables import show
from benchmarks.support.timing import peak_megabytes, served
from masklight_cli.demo.samples import MODEL, sample_chips
from masklight_client import Client, MasklightError, requests
from masklight_client.wire import SERVICE
from tests import graphs
from tests.files import encoded, matlab_file, tiff

LIMIT = 4096  # MiB
SIDE = 5792  # squared, just under the limit on pixels
CHIP = sample_chips()[0].pixels


def save_models(folder):
    free = onnx.load(MODEL)
    del free.graph.value_info[:]
    for dim, name in zip(free.graph.input[0].type.tensor_type.shape.dim[2:], "hw", strict=True):
        dim.dim_param = name
    graphs.save(free, folder / "free.onnx")
    graphs.save(graphs.any_size(3), folder / "free-colour.onnx")
    graphs.save(onnx.load(MODEL), folder / "fixed.onnx", 'fit = "resize"\nsar = {detect = "db", clip = [-40, 0]}')


@functools.cache
def picture(side, channels=1):
    pixels = np.kron(CHIP, np.ones((-(-side // 64),) * 2, np.uint8))[:side, :side]
    return encoded(np.dstack([pixels, pixels // 2, pixels // 3]) if channels == 3 else pixels, compress_level=1)


def flat_tiff(value, *bands, **options):
    return tiff(np.broadcast_to(value, (SIDE, SIDE, *bands)), compression="zlib", **options)


def call(name, *arguments, **options):
    return lambda client, address: getattr(client, name)(*arguments, **options)


def unread(rpc, request, pause=0):
    """Sends one shared message, and waits a while without taking the answer."""
    content = request.SerializeToString()

    def late():
        time.sleep(pause)
        yield content

    def send(client, address):
        own_connection = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        with grpc.insecure_channel(address, own_connection) as channel:
            waiting = channel.stream_stream(f"/{SERVICE.full_name}/{rpc}")(late(), timeout=20)
            time.sleep(8)
            waiting.cancel()

    return send


def largest_message(pause=0):
    floats = np.full((5600, 5600), 0.5, np.float32)
    options = {"input": "pixels", "region": np.ones(floats.shape, np.int32)}
    return unread("Evaluate", requests.evaluate_request("fixed", floats, {"mine": floats}, [], 0, options), pause)


def many_regions():
    labels = encoded((np.arange(SIDE, dtype=np.uint8) % 32 * np.ones((SIDE, 1), np.uint8)), compress_level=1)
    names = {value: "clutter" if value == 0 else f"part {value}" for value in range(32)}
    return call("evaluate", "fixed", picture(SIDE), region=labels, region_labels=names, baselines=True, steps=2)


KINDS = {
    "NaN floats": lambda: call("predict", "fixed", flat_tiff(np.float32("nan"), 3, photometric="rgb"), input="pixels"),
    "colour": lambda: call("predict", "fixed", picture(SIDE, 3)),
    "complex": lambda: call("predict", "fixed", flat_tiff(np.complex64(0.1))),
    "four bands of doubles": lambda: call("predict", "fixed", flat_tiff(0.5, 4, photometric="rgb"), input="pixels"),
    "MATLAB": lambda: call("predict", "fixed", matlab_file(chip=np.full((SIDE, SIDE), 0.1j))),
    "largest messages": largest_message,
    "largest messages, after a pause": functools.partial(largest_message, pause=2),
    "largest maps": lambda: call("explain", "fixed", picture(SIDE), segment=True),
    "unread maps": lambda: unread("Explain", requests.explain_request("fixed", picture(SIDE), None, None, {})),
    "32 regions": many_regions,
    "free size, largest": lambda: call("explain", "free", picture(SIDE), masks=4),
    "free size, 2,000 px": lambda: call("explain", "free", picture(2000), masks=4),
    "free size, colour": lambda: call("evaluate", "free-colour", picture(1500, 3), masks=8, steps=2, baselines=True),
    "free size, clutter": lambda: call(
        "explain", "free-colour", picture(1000, 3), method="mfpp", masks=20, fill="clutter"
    ),
    "free size, CAM": lambda: call("explain", "free", picture(2000), method="grad-cam"),
    "64 clusters": lambda: call("explain", "free", picture(1000), method="c-rise", masks=80, clusters=64),
    "most fragments": lambda: call("explain", "fixed", CHIP, masks=60_000, fragments=1000),
}


def attack(folder, kinds, callers, seconds):
    calls = [KINDS[kind]() for kind in kinds]
    with served(folder, "--device", "cpu") as (server, patient), ThreadPoolExecutor(callers) as threads:
        deadline = time.monotonic() + seconds

        def keep_calling(first):
            outcomes = Counter()
            with Client(server.address, retries=0, timeout=max(20, seconds)) as client:
                while not outcomes or time.monotonic() < deadline:
                    try:
                        calls[(first + outcomes.total()) % len(calls)](client, server.address)
                        outcomes["done"] += 1
                    except MasklightError as failure:
                        outcomes[failure.code.name] += 1
                        time.sleep(0.5)
            return outcomes

        outcomes = sum(threads.map(keep_calling, range(callers)), Counter())
        return peak_megabytes(server.process.pid), outcomes, patient.explain("fixed", CHIP).informative


@click.command(help=__doc__)
@click.option("--kind", "kinds", multiple=True, type=click.Choice([*KINDS, "all at once"]))
@click.option("--callers", default=32)
@click.option("--seconds", default=8.0, help="For each kind; all at once get six times that.")
def main(kinds, callers, seconds):
    rows, passed = [], True
    with tempfile.TemporaryDirectory() as folder:
        save_models(Path(folder))
        for kind in kinds or [*KINDS, "all at once"]:
            mix, time_for_it = ([kind], seconds) if kind in KINDS else (list(KINDS), 6 * seconds)
            peak, outcomes, serves = attack(folder, mix, callers, time_for_it)
            passed &= peak <= LIMIT and serves
            rows.append([kind, f"{peak:,.0f}", ", ".join(f"{count} {name}" for name, count in outcomes.most_common())])
            click.echo(rows[-1], err=True)
    show(f"{callers} callers at once", ["requests", "peak MiB", "outcomes"], rows)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
