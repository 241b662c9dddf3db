"""The bare forwards on any device, from batches that are already there."""

import functools

import numpy as np

from benchmarks.support.inputs import inputs_of
from masklight.core.job import Job
from masklight.perturbations.renderer import rendering_bytes


def resident_forwards(model, image):
    """A function that runs exactly N images, with no padding, in full batches that all the workers share."""
    network, spec = model.black_box.network, model.black_box.input
    inputs = inputs_of(model, image)
    tensor, workers = inputs.chip.tensor, network.device.workers
    largest = network.batch_size(tensor.size, model.black_box.activation_bytes(inputs.size) + rendering_bytes(tensor))

    @functools.cache
    def on_device(card, size):
        return network.device.upload(spec.arrange(np.repeat(tensor[None], size, axis=0)))

    def run(size):
        return network.run(on_device(network.device.own_memory, size))

    def forwards(count):
        sizes = [min(largest, count - start) for start in range(0, count, largest)]
        account = Job().account
        return [task.result() for task in [workers.submit(functools.partial(run, size), account) for size in sizes]]

    return forwards
