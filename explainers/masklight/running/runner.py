"""The forward loop, which every method and metric shares. No other code knows of batches and workers."""

import functools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from masklight.backends.network import Network
from masklight.backends.probing import ONE_SIZE_CURE
from masklight.contract.inputs import InputSpec
from masklight.core.arrays import Floats, Integers, shape_text
from masklight.core.call import current_call, reserving
from masklight.core.errors import EndpointUnavailable, ModelError
from masklight.core.workers import Shareable
from masklight.devices.failures import OutOfMemory
from masklight.perturbations.masks import Masks
from masklight.perturbations.renderer import Renderer, rendering_bytes
from masklight.running.inputs import Inputs
from masklight.running.sharing import Part, shareable

Reader = Callable[[Floats], Floats]  # from a batch's outputs to what is kept of them
Pass = tuple[Masks, Floats]  # masks, and the fill that shows where they hide the image
Piece = tuple[Renderer, Integers]  # some rows of one pass


class Runner:
    """Runs the forwards of one piece of work in the current call, and counts them."""

    def __init__(self, inputs: Inputs, whole: Runner | None = None) -> None:
        self._whole = whole
        self.forwards = 0  # with the padding of batches
        self._call = current_call()
        self._black_box = inputs.black_box
        self._image = inputs.chip.tensor
        self._size = inputs.size
        self.activation_bytes = inputs.black_box.activation_bytes(inputs.size)  # of one image

    def for_part(self, inputs: Inputs) -> Runner:
        """For another image, whose forwards count here too."""
        return Runner(inputs, self)

    def plan(self, images: int) -> None:
        self._call.job.plan(images)

    def unmasked(self, images: Floats) -> Floats:
        """The outputs for whole images of the subject's size."""
        model, network = self._black_box, self._black_box.network
        bytes_an_image = self.activation_bytes + 4 * self._image.nbytes
        batch_size = self._batch_size(network, len(images), bytes_an_image)

        def forward(run: tuple[Integers, int]) -> tuple[Floats, int]:
            rows, real = run
            return network.run(model.input.arrange(images[rows])).reshape(len(rows), -1)[:real], len(rows)

        runs = list(network.runs(np.arange(len(images)), batch_size))
        try:
            with reserving(0, [len(rows) * bytes_an_image for rows, _ in runs[: network.workers.count]]):
                return self._gather(network, forward, runs, len(images))
        except ModelError as failure:
            if self._size == model.probe_size or isinstance(failure, OutOfMemory | EndpointUnavailable):
                raise
            sizes = f"it ran at {shape_text(model.probe_size)}, and this image is {shape_text(self._size)}"
            raise ModelError(f"{sizes}; {ONE_SIZE_CURE}; {failure}") from failure

    def masked(
        self,
        passes: Sequence[Pass],
        read: Reader,
        skip: Sequence[int] = (),
        through: tuple[Network, InputSpec] | None = None,
    ) -> Floats:
        """One row for each mask of each pass: what `read` makes of the outputs for that masked image.

        `skip` says how many masks to leave out at the start of each pass. `through` stands in for the model's network.
        """
        network, spec = through or (self._black_box.network, self._black_box.input)
        image, workers = self._image, network.workers
        skip = skip or [0] * len(passes)
        images = sum(len(masks) for masks, _ in passes) - sum(skip)
        bytes_an_image = self.activation_bytes + rendering_bytes(image) + max(masks.extra_bytes for masks, _ in passes)
        batch_size = self._batch_size(network, images, bytes_an_image)
        room = network.batch_size(image.size, bytes_an_image)

        def batches() -> Iterator[list[Piece]]:
            """A batch goes on into the next pass, unless that would make the model pad more, or wait twice."""
            batch: list[Piece] = []
            left = batch_size
            for (masks, fill), start in zip(passes, skip, strict=True):
                renderer = Renderer(network.device, spec, masks, image, fill)
                while start < len(masks):
                    rows = np.arange(start, min(start + left, len(masks)))
                    batch.append((renderer, rows))
                    start, left = start + len(rows), left - len(rows)
                    if not left or network.fixed_batch or not network.shares_workers:
                        yield batch
                        batch, left = [], batch_size
            if batch:
                yield batch

        def forward(batch: list[Piece]) -> tuple[Floats, int]:
            size = min(batch_size, network.batch_size(image.size, bytes_an_image))
            outputs, forwards = [], 0
            try:
                for renderer, rows in batch:
                    for padded, real in network.runs(rows, size):
                        outputs.append(network.run_rendered(renderer.render(padded)).reshape(len(padded), -1)[:real])
                        forwards += len(padded)
            except OutOfMemory:
                if len(padded) == 1 or network.fixed_batch:
                    raise
                network.limit.values = min(network.limit.values, len(padded) // 2 * image.size)
            else:
                return read(np.concatenate(outputs)), forwards
            return forward(batch)

        def sharing(batch: list[Piece]) -> Shareable | None:
            return shareable(network, Part(self._call, *batch[0], read), image.shape, room) if len(batch) == 1 else None

        renderers = min(len(passes), (2 * workers.count + 1) * batch_size)  # each has a copy of the image
        batch_bytes = max(batch_size, network.fixed_batch or 1) * bytes_an_image if network.device.name == "cpu" else 0
        with reserving(renderers * (image.nbytes + 8 * image[0].size), [batch_bytes] * workers.count):
            return self._gather(network, forward, batches(), images, sharing)

    def in_parallel[Item, Result](self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """On the model's workers."""
        return list(self._call.map(self._black_box.network.workers, work, items))

    def on_host[Item, Result](self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The CPU goes on with later items while the caller runs forwards for the earlier ones."""
        return self._call.map(self._black_box.network.device.host_workers, work, items)

    def count(self, images: int, forwards: int, seconds: float = 0) -> None:
        self.forwards += forwards
        (self._whole or self._call).count(images, forwards, seconds)

    def _batch_size(self, network: Network, images: int, bytes_an_image: int) -> int:
        largest = network.batch_size(self._image.size, bytes_an_image)
        size = network.device.shared_batch_size(network.workers, images, largest)
        if network.fixed_batch and not network.one_at_a_time:
            return max(1, size // network.fixed_batch) * network.fixed_batch
        return size

    def _gather[Item](
        self,
        network: Network,
        forward: Callable[[Item], tuple[Floats, int]],
        batches: Iterable[Item],
        images: int,
        sharing: Callable[[Item], Shareable | None] = lambda _: None,
    ) -> Floats:
        self.plan(images)
        results, started = [], time.perf_counter()
        with network.running():
            for result, forwards in self._call.map(network.workers, forward, batches, sharing):
                results.append(result)
                now = time.perf_counter()
                self.count(len(result), forwards, now - started)
                started = now
        return np.concatenate(results)


class ScoreLog:
    """The scores of masks whose number grows. Each time, a pass must begin with the masks that it had before."""

    def __init__(self, runner: Runner, read: Reader) -> None:
        self._masked = functools.partial(runner.masked, read=read)
        self._scored: list[list[Floats]] = []

    def extend_to(self, *passes: Pass) -> list[Floats]:
        """Runs only the new masks, and returns each pass's scores."""
        self._scored = self._scored or [[] for _ in passes]
        counts = [len(masks) for masks, _ in passes]
        skip = [min(count, sum(map(len, pieces))) for count, pieces in zip(counts, self._scored, strict=True)]
        if skip != counts:
            fresh = np.split(self._masked(passes, skip=skip), np.subtract(counts, skip).cumsum()[:-1])
            for pieces, rows in zip(self._scored, fresh, strict=True):
                pieces.append(rows)
        return [np.concatenate(pieces)[:count] for count, pieces in zip(counts, self._scored, strict=True)]
