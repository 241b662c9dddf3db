"""The CPU or the GPUs that run the graphs, with their workers and the batch shapes that suit them."""

import contextlib
import ctypes
import functools
import io
import logging
import math
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import joblib
import numpy as np
import onnx
import onnxruntime as ort

from masklight.arrays import Array
from masklight.contract.graph import dims_of, fed_inputs
from masklight.errors import DeviceError
from masklight.runtime.workers import Workers, own_card

log = logging.getLogger(__name__)

# Pinned, because onnx writes newer versions than onnxruntime reads.
GRAPH_HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
CUDA = "CUDAExecutionProvider"
# cuDNN's exhaustive search repeats for each shape, and TF32 would explain a slightly different model.
CUDA_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": "0"}


@dataclass(frozen=True)
class Sessions:
    """One graph, on each card."""

    all: tuple[ort.InferenceSession, ...]

    @property
    def own(self) -> ort.InferenceSession:
        return self.all[own_card()]


class Device:
    def __init__(self, name: str, workers: int, cards: int = 1) -> None:
        self.name = name
        self.cards = cards
        self.workers = Workers(workers, cards)

    @property
    def host_workers(self) -> Workers:
        """For work that only the CPU can do."""
        return self.workers if self.name == "cpu" else open_device("cpu").workers

    def open_sessions(self, model: onnx.ModelProto, weights_folder: Path | None = None) -> Sessions:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1  # workers run whole batches side by side; pools would spin against each other
        # A memory plan saves a few percent, but one is kept for every input shape ever seen.
        options.enable_mem_pattern = all(dims_of(fed_inputs(model.graph)[0])[1:] or [None])
        options.log_severity_level = 4  # failures arrive as exceptions
        if weights_folder:
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(weights_folder)
            )
        serialised = model.SerializeToString()
        return Sessions(tuple(self._open_session(serialised, options, card) for card in range(self.cards)))

    def _open_session(self, model: bytes, options: ort.SessionOptions, card: int) -> ort.InferenceSession:
        provider = (CUDA, CUDA_OPTIONS | {"device_id": str(card)}) if self.name == "cuda" else "CPUExecutionProvider"
        session = ort.InferenceSession(model, options, providers=[provider], enable_fallback=0)
        if self.name == "cuda" and session.get_providers()[0] != CUDA:
            raise DeviceError("onnxruntime couldn't start CUDA; install NVIDIA's libraries with the extra [cuda]")
        return session

    def check(self) -> None:
        """Prove with a convolution that the device runs. After some faults, CUDA fails every call of the process."""
        try:
            for probe in self._probes.all:
                probe.run(None, {"x": np.ones((1, 1, 2, 2), np.float32)})
        except Exception as failure:
            raise DeviceError(f"{self.name.upper()} doesn't run here: {failure}") from failure

    @functools.cached_property
    def _probes(self) -> Sessions:
        graph = f"{GRAPH_HEADER} probe (float[1,1,2,2] x) => (float[1,1,1,1] y) {{ y = Conv(x, x) }}"
        return self.open_sessions(onnx.parser.parse_model(graph))

    @property
    def own_memory(self) -> tuple[str, int]:
        """This thread's card, as onnxruntime names it."""
        return self.name, own_card() if self.name == "cuda" else 0

    def upload(self, array: Array) -> ort.OrtValue:
        return ort.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array), *self.own_memory)

    def batch_size(self, values_per_image: int) -> int:
        if self.name == "cuda":
            return min(512, 1 << max(0, int(math.log2(2**25 / values_per_image))))
        # 16 chips or 4 photographs: enough to hide the cost of a call, few enough to stay in the cache.
        return min(128, max(1, round(1600 / math.sqrt(values_per_image))))

    def shared_batch_size(self, images: int, batch_size: int) -> int:
        """Smaller batches for a short run, so that no core waits long for the last, unless others keep it busy."""
        if self.name == "cuda" or self.workers.waiting:
            return batch_size
        return min(batch_size, -(-images // (2 * self.workers.count)) or 1)

    def padded_size(self, images: int, batch_size: int) -> int:
        """cuDNN plans anew for each shape, so CUDA sees three batch sizes only."""
        if self.name == "cuda":
            return next(size for size in (1, batch_size // 8, batch_size, images) if size >= images)
        return images


@functools.cache
def open_device(choice: str) -> Device:
    """The device for `auto`, `cpu` or `cuda`. All models share it, and so its workers."""
    _refuse_two_runtimes()
    if choice == "cpu":
        return Device("cpu", joblib.cpu_count())  # honours the cgroup quota and the affinity mask
    if choice == "cuda":
        return _open_cuda()
    if choice != "auto":
        raise DeviceError(f"device: choose auto, cpu or cuda, not {choice!r}")
    try:
        device = open_device("cuda")
    except DeviceError as reason:
        log.info("device auto: took the CPU (%s)", reason)
        return open_device("cpu")
    log.info("device auto: took CUDA")
    return device


def nvidia_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def _open_cuda() -> Device:
    driver, cards = nvidia_driver(), ctypes.c_int()
    if not driver:
        raise DeviceError("CUDA doesn't run here: there is no NVIDIA driver")
    if (code := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(cards))) or not cards.value:
        raise DeviceError(f"CUDA doesn't run here: the NVIDIA driver finds no GPU (its result code is {code})")
    with contextlib.redirect_stdout(io.StringIO()):
        ort.preload_dlls()
    device = Device("cuda", 2 * cards.value, cards.value)  # one worker prepares a batch while the other's runs
    device.check()  # onnxruntime lists CUDA even where it can't run
    return device


def _refuse_two_runtimes() -> None:
    if all(any(metadata.distributions(name=name)) for name in ("onnxruntime", "onnxruntime-gpu")):
        raise DeviceError(
            "onnxruntime and onnxruntime-gpu are both installed, and they overwrite each other's files. Run: "
            "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"
        )
