"""One image's feature maps, and the targets' slopes with respect to them, by finite differences of the head."""

from collections.abc import Callable

import numpy as np
import scipy

from masklight.backends.onnx.halves import open_halves
from masklight.backends.onnx.layers import Cut, with_graph
from masklight.core.arrays import Floats, Integers
from masklight.core.call import current_call, reserving
from masklight.core.errors import ModelError
from masklight.objectives.base import Objective
from masklight.objectives.contrast import Contrast
from masklight.perturbations.masks import Masks
from masklight.running.runner import Runner
from masklight.running.subject import Subject

STEP = 1e-3  # of the largest activation: well above float32's rounding, and too small to cross many ReLUs
VALUES_PER_BATCH = 2**18
HEAD_GROWTH = 64  # a bound on the head's activations, as a multiple of its input


class Features:
    """A pool at the start of the head is stepped over: its ties would spoil differences, and its output is smaller."""

    def __init__(self, subject: Subject, runner: Runner, cut: Cut) -> None:
        self._limits = subject.limits
        self._runner = runner
        self._halves = halves = open_halves(with_graph(subject.black_box), cut)
        self._targets = subject.targets
        self.size = subject.size

        copies = halves.head.fixed_batch or 1
        image = halves.input.arrange(np.repeat(subject.chip.tensor[None], copies, axis=0))
        feeds, run_options = {halves.input.name: image}, current_call().run_options
        with reserving(0, [copies * runner.activation_bytes]):
            (results,) = runner.in_parallel(lambda feed: halves.trunk.own.run(None, feed, run_options), [feeds])
        runner.count(0, copies)
        self.activations: Floats = results[0][0]
        self._pooled: Floats = results[1 if cut.pool else 0][0]
        self._winners: Integers | None = results[2][0] if cut.pool == "max" else None
        self._step = STEP * (float(np.abs(self._pooled).max()) or 1)

    def gradient_sums(self) -> Floats:
        """[channels, targets]: Σ gradient over each channel. Adding a constant to a channel commutes with a pool."""
        return self._channel_slopes(np.ones_like(self._pooled))

    def activation_gradient_sums(self) -> Floats:
        """[channels, targets]: Σ activation · gradient over each channel. So does scaling a channel."""
        by_channel = self._pooled.reshape(len(self._pooled), -1)
        peaks = np.abs(by_channel).max(axis=1, keepdims=True)
        slopes: Floats = self._channel_slopes(by_channel / np.where(peaks > 0, peaks, 1)) * peaks
        return slopes

    def gradients(self) -> Floats:
        """[channels, rows, columns, targets]"""
        self._limits.check("masks", self._pooled.size, "layer (one difference for each of its values)")

        def nudge(batch: Floats, rows: Integers) -> None:
            batch.reshape(len(rows), -1)[np.arange(len(rows)), rows] += self._step

        slopes = self._slopes(self._pooled.size, nudge)
        if self._winners is not None:
            routed = np.zeros((self.activations.size, slopes.shape[1]))
            np.add.at(routed, self._winners.ravel(), slopes)
        else:
            spread = self.activations.size // len(slopes)  # an average shares its slope equally
            routed = np.repeat(slopes / spread, spread, axis=0)
        return routed.reshape(*self.activations.shape, -1)

    def masked_logits(self, masks: Masks, fill: Floats) -> Floats:
        """[masks, targets]"""
        return self._runner.masked([(masks, fill)], self._logits, through=(self._halves.whole, self._halves.input))

    def _channel_slopes(self, directions: Floats) -> Floats:
        steps = self._step * directions.reshape(self._pooled.shape)

        def nudge(batch: Floats, rows: Integers) -> None:
            batch[np.arange(len(rows)), rows] += steps[rows]

        return self._slopes(len(steps), nudge)

    def _slopes(self, count: int, nudge: Callable[[Floats, Integers], None]) -> Floats:
        """The targets' slopes along `count` directions, each of which `nudge` applies to one row of a batch."""
        head = self._halves.head
        batch_size = max(1, min(256, VALUES_PER_BATCH // self._pooled.size))

        def logits(run: tuple[Integers, int], moved: bool = True) -> Floats:
            rows, real = run
            batch = np.repeat(self._pooled[None], len(rows), axis=0)
            if moved:
                nudge(batch, rows)
            return self._logits(head.run(batch).reshape(len(rows), -1)[:real])

        runs, workers = list(head.runs(np.arange(count), batch_size)), head.device.workers
        # Kernels round differently for one row than for several, so the reference is a batch too.
        unmoved = (runs[0][0][: head.fixed_batch or 2], 1)
        batch_bytes = len(runs[0][0]) * min(self._runner.activation_bytes, HEAD_GROWTH * self._pooled.nbytes)
        with reserving(0, [batch_bytes] * workers.count):
            (reference,) = self._runner.in_parallel(lambda run: logits(run, moved=False), [unmoved])
            slopes: Floats = (np.concatenate(self._runner.in_parallel(logits, runs)) - reference) / self._step
        return slopes

    def _logits(self, outputs: Floats) -> Floats:
        """A group's logit is the log of its summed exponentials: the logit that one merged class would have."""
        if not np.isfinite(outputs).all():
            raise ModelError("the model gave NaN or infinite logits for this image or a masked copy of it")
        columns = np.hstack([-outputs, outputs]) if outputs.shape[1] == 1 else outputs

        def logit(target: Objective) -> Floats:
            group = columns[:, target.classes].astype(np.float64)
            merged: Floats = group[:, 0] if group.shape[1] == 1 else scipy.special.logsumexp(group, axis=1)
            return merged - logit(target.rival) if isinstance(target, Contrast) else merged

        return np.stack([logit(target) for target in self._targets], axis=1)
