"""A server refuses what would take it past its memory, by estimates that are never too low."""

import contextlib
import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import masklight
from masklight_client import Client, InvalidArgument, Overloaded
from masklight_client.calls import Call
from masklight_client.v1 import masklight_pb2 as pb
from masklight_server.memory import MIB, Memory, NoMemory
from masklight_server.process_memory import container_limit, resident_bytes, return_freed_memory
from tests import graphs
from tests.files import encoded, geotiff, matlab_file, mstar_file, sicd_file, tiff
from tests.helpers import in_flight, noise
from tests.processes import serving

SIDE = 700
GREY, COLOUR = noise(SIDE, SIDE), noise(SIDE, SIDE, 3)
REGIONS = np.pad(noise(200, 200) % 8, 250)
NAMES = {0: "clutter"} | {value: f"part {value}" for value in range(1, 8)}
SLACK = 2 * MIB  # about four bytes a pixel


class Auditor(masklight.Job):
    """Whenever reservations change, it compares the peak since the last change with what was reserved."""

    def __init__(self):
        super().__init__()
        self.reserved, self.allowed, self.excess = 0, 0, 0

    def settle(self, change=0):
        now, peak = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        self.excess, self.reserved = max(self.excess, peak - self.allowed), self.reserved + change
        self.allowed = now + self.reserved

    @contextlib.contextmanager
    def reserving(self, size, batches=()):
        self.settle(size + sum(batches))
        yield
        self.settle(-size - sum(batches))


def unreserved(call, *arguments, **options):
    """The most that NumPy and Python allocate beyond what the call has reserved, once all is imported."""
    call(*arguments, **options)
    tracemalloc.start()
    try:
        call(*arguments, job=(auditor := Auditor()), **options)
        auditor.settle()
    finally:
        tracemalloc.stop()
    return auditor.excess


@pytest.mark.parametrize(
    ("save", "input"),
    [
        (lambda: encoded(COLOUR), None),
        (lambda: encoded(COLOUR, "JPEG"), None),
        (lambda: encoded(np.dstack([COLOUR, GREY])), None),
        (lambda: tiff(COLOUR / 255, compression="zlib"), "pixels"),
        (lambda: geotiff(GREY.astype(np.uint16), 7, [(0, "scale", 0.1)], compression="zlib"), "radar"),
        (lambda: mstar_file(GREY * 1j), None),
        (lambda: sicd_file(GREY * 1j), None),
        (lambda: matlab_file(chip=GREY * 1j), None),
    ],
)
def test_decoding_stays_within_its_reservations(save, input, load):
    model = load(graphs.cnn(1), 'fit = "resize"\nsar = {detect = "db", clip = [0, 50], shadows = "left"}')
    assert unreserved(model.predict, save(), input=input) < SLACK


@pytest.mark.parametrize("contract", ["", 'size = [64, 64]\nfit = "resize"'])
@pytest.mark.parametrize(
    "options",
    [
        {"method": "auto", "fill": "clutter", "segment": True},
        {"method": "rise", "grid": 300},
        {"method": "c-rise", "clusters": 16, "fill": "speckle"},
        {"method": "mfpp", "levels": [9, 50], "upscaling_offset": 2},
        {"method": "lime", "fragments": 600},
        {"method": "occlusion", "patch": 64, "stride": 64},
        {"method": "xgrad-cam"},
    ],
    ids=lambda options: options["method"],
)
def test_methods_stay_within_their_reservations(options, contract, load):
    model = load(graphs.any_size(3), contract)
    assert unreserved(model.explain, COLOUR, masks=18, targets=[0, 1, 2], standard_error=True, **options) < SLACK


@pytest.mark.parametrize("contract", ["", 'size = [64, 64]\nfit = "resize"'])
def test_metrics_stay_within_their_reservations(contract, load):
    options = {"region": encoded(REGIONS), "region_labels": NAMES, "baselines": True, "steps": 1, "thresholds": 0.5}
    assert unreserved(load(graphs.any_size(3), contract).evaluate, COLOUR, GREY, target=0, **options) < SLACK


def test_a_networks_activations_are_counted_at_the_images_size(load):
    """Two tensors are alive at most: the convolution's, padded to 16 channels, and the 4 of its ReLU."""
    footprint = load(graphs.any_size()).black_box.footprint
    assert [footprint.activation_bytes((side, side)) for side in (10, 1000)] == [2 * 4 * 20 * n**2 for n in (10, 1000)]


def test_listing_the_methods_copies_no_weights(load):
    model = load(graphs.affine(np.zeros((1000, 1, 100, 100)), np.arange(1000)))
    assert model.black_box.footprint._skeleton.ByteSize() < 1000
    assert {each.name: each for each in model.info().methods}["score-cam"].unavailable


def test_reservations_add_up_but_batches_only_as_far_as_there_are_workers():
    return_freed_memory()
    memory = Memory(8 * (resident_bytes() + 1000 * MIB) // 7, workers=2)
    with memory.reserving("a", 300 * MIB, [100 * MIB] * 2), memory.reserving("b", 0, [100 * MIB] * 2):
        assert memory.reserved == 600 * MIB
        with pytest.raises(NoMemory) as refusal, memory.reserving("a", 600 * MIB):
            pass
    assert (refusal.value.needed, memory.reserved) == (1100 * MIB, 0)


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        ("0::/", {"memory.max": "5000"}),
        ("0::/pods/one", {"pods/memory.max": "5000", "pods/one/memory.max": "max"}),
        ("5:cpu:/x\n4:memory:/docker/one", {"memory/memory.limit_in_bytes": "5000\n"}),
    ],
)
def test_the_containers_limit_is_found(listing, files, tmp_path):
    for name, text in {"proc/self/cgroup": listing, **{f"sys/fs/cgroup/{name}": files[name] for name in files}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert container_limit(tmp_path) == 5000


def test_what_never_fits_is_refused_for_good_and_the_server_stays_within_its_limit(model_folder, tmp_path):
    limit = 900 * MIB
    with serving(tmp_path / "log", "--models", model_folder, "--max-memory", limit) as server:
        with Client(server.address, retries=30) as client, ThreadPoolExecutor(6) as threads:
            with pytest.raises(InvalidArgument, match=r"memory: it needs about [\d,]+ MiB.*--max-memory"):
                client.explain("radar", encoded(np.zeros((3000, 3000), np.uint8)))
            large = encoded(np.full((2500, 2500, 3), 90, np.uint8))
            assert len({each.score for each in threads.map(lambda _: client.predict("colour", large), range(6))}) == 1
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < limit


def test_what_fits_later_is_refused_as_overload(start_server, simulated, tank):
    gc.collect()  # or earlier tests' garbage, freed at any moment, would make room
    return_freed_memory()
    server = start_server(max_memory=8 * (resident_bytes() + 1200 * MIB) // 7)
    with (
        in_flight(server, simulated, 1, tank.pixels, method="rise"),
        server._memory.reserving("another call", 1000 * MIB),
        Client(server.address, retries=0) as client,
        pytest.raises(Overloaded, match="memory, which other calls hold"),
    ):
        client.predict("simulated", encoded(np.zeros((5000, 5000, 3), np.uint8)))


def test_a_message_of_countless_small_fields_is_refused_before_it_is_parsed(client):
    with pytest.raises(InvalidArgument, match="bytes beside its images"):
        client._run(Call("Explain", pb.ExplainRequest(model="simulated", targets=[pb.Target()] * 200_000), str))
