"""The CPU or the GPUs that run the graphs, with their workers and the batch shapes that suit them."""

import contextlib
import functools
import io
import logging
import math
from dataclasses import dataclass
from pathlib import Path

import loky
import numpy as np
import onnx
import onnxruntime as ort

from masklight.core.arrays import Array
from masklight.core.errors import DeviceError
from masklight.core.workers import Workers, own_card
from masklight.devices.graphs import dims_of, fed_inputs, has_float16_weights
from masklight.devices.nvidia import card_memories, nvidia_driver

log = logging.getLogger(__name__)

# Pinned, because onnx writes newer versions than onnxruntime reads.
GRAPH_HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
CUDA = "CUDAExecutionProvider"
WORKERS_A_CARD = 2  # one prepares a batch while the other's runs
CARD_SHARE = 8  # a batch may take this fraction of a card, which leaves room for the other worker's and other models'


@dataclass(frozen=True)
class Sessions:
    """One graph, on each card."""

    all: tuple[ort.InferenceSession, ...]

    @property
    def own(self) -> ort.InferenceSession:
        return self.all[own_card()]


class Device:
    def __init__(self, name: str, workers: int, cards: int = 1, batch_memory: int = 2**28) -> None:
        self.name = name
        self.batch_memory = batch_memory  # the bytes that one batch should stay within
        self.cards = cards
        self.workers = Workers(workers, cards)

    @property
    def host_workers(self) -> Workers:
        """For work that only the CPU can do."""
        return self.workers if self.name == "cpu" else open_device("cpu").workers

    def open_sessions(
        self, model: onnx.ModelProto, weights_folder: Path | None = None, *, arena: bool = False
    ) -> Sessions:
        """On the CPU, a graph keeps its batches' memory for the next only if its size is fixed, or with `arena`."""
        fixed_size = all(dims_of(fed_inputs(model.graph)[0])[1:] or [None])
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1  # workers run whole batches side by side; pools would spin against each other
        options.enable_mem_pattern = fixed_size  # a memory plan is kept for every input shape ever seen
        options.enable_cpu_mem_arena = fixed_size or arena  # an arena never shrinks
        options.log_severity_level = 4  # failures arrive as exceptions
        if weights_folder:
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(weights_folder)
            )
        serialised = model.SerializeToString()
        providers = (self.provider(model, card) for card in range(self.cards))
        return Sessions(tuple(self._open_session(serialised, options, provider) for provider in providers))

    def provider(self, model: onnx.ModelProto, card: int) -> tuple[str, dict[str, str]]:
        if self.name == "cpu":
            return "CPUExecutionProvider", {}
        return CUDA, {
            "device_id": str(card),
            "cudnn_conv_algo_search": "HEURISTIC",  # the exhaustive search repeats for each shape
            # TF32 would change a float32 model a little. But turning it off also takes the tensor cores from float16.
            "use_tf32": str(int(has_float16_weights(model.graph))),
        }

    def _open_session(self, model: bytes, options: ort.SessionOptions, provider: object) -> ort.InferenceSession:
        session = ort.InferenceSession(model, options, providers=[provider], enable_fallback=0)
        session._model_bytes = None  # a copy of the weights, kept only for the fallback that is off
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
        """Returns once the copy is done. IOBinding's own copy doesn't, so a run on another stream could overtake it."""
        return ort.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(array), *self.own_memory)

    def batch_size(self, values_per_image: int) -> int:
        if self.name == "cuda":
            return min(512, 1 << max(0, int(math.log2(2**25 / values_per_image))))
        # 20 chips or 5 photographs: enough to hide the cost of a call, few enough to stay in the cache.
        return min(128, max(1, round(2000 / math.sqrt(values_per_image))))

    def shared_batch_size(self, workers: Workers, images: int, batch_size: int) -> int:
        """Equal batches, and as many for each worker, so that none waits for the last, unless others keep it busy."""
        if self.name == "cuda" or workers.waiting:
            return batch_size
        turns = -(-images // (batch_size * workers.count)) or 1
        return -(-images // (turns * workers.count)) or 1

    def padded_size(self, images: int, batch_size: int) -> int:
        """cuDNN plans each shape once, so CUDA sees only 8 sizes for each doubling. Padding is under an eighth."""
        if self.name != "cuda":
            return images
        step = 1 << max(0, images.bit_length() - 4)
        return min(-(-images // step) * step, max(images, batch_size))


@functools.cache
def open_device(choice: str) -> Device:
    """The device for `auto`, `cpu` or `cuda`. All models share it, and so its workers."""
    if choice == "cpu":
        return Device("cpu", loky.cpu_count())  # honours the cgroup quota and the affinity mask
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


def _open_cuda() -> Device:
    memories = card_memories(nvidia_driver())
    if CUDA not in ort.get_available_providers():
        raise DeviceError(
            "CUDA doesn't run here: the CPU's onnxruntime is installed, and it overwrites onnxruntime-gpu's files. "
            "Run: pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu"
        )
    with contextlib.redirect_stdout(io.StringIO()):
        ort.preload_dlls()
    device = Device("cuda", WORKERS_A_CARD * len(memories), len(memories), min(memories) // CARD_SHARE)
    device.check()  # onnxruntime lists CUDA even where it can't run
    return device
