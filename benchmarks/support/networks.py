"""Networks with random weights, in shapes that are heavy enough to time. They need no download."""

import numpy as np

from tests import graphs

RESNET50_STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))  # the width of a bottleneck, and how many there are


class Layers:
    """Each method adds a node to a graph, and returns the name of its output."""

    def __init__(self):
        self._rng, self._nodes, self._weights = np.random.default_rng(0), [], {}

    def node(self, operator, *inputs):
        self._nodes.append(f"x{len(self._nodes) + 1} = {operator}({', '.join(inputs)})")
        return f"x{len(self._nodes)}"

    def convolution(self, source, before, after, side, stride=1, gain=1):
        kernel = self._random((after, before, side, side), gain * np.sqrt(2 / before) / side)
        operator = f"Conv<pads = {[side // 2] * 4}, strides = {[stride] * 2}>"
        return self.node(operator, source, kernel, self._random(after, 0.01))

    def rectified(self, *convolution):
        return self.node("Relu", self.convolution(*convolution))

    def classifier(self, shape, features, width, classes):
        """The whole graph, from the input `x0`."""
        pooled = self.node("Flatten", self.node("GlobalAveragePool", features))
        scores = self.node("MatMul", pooled, self._random((width, classes), width**-0.5))
        signature = f"(float[N,{shape}] x0) => (float[N,{classes}] {scores})"
        return graphs.graph(signature, " ".join(self._nodes), **self._weights)

    def _random(self, shape, deviation):
        self._weights[name := f"w{len(self._weights)}"] = deviation * self._rng.standard_normal(shape, np.float32)
        return name


def for_chips():
    """About 80 million multiplications for a chip of 64 pixels."""
    layers, features = Layers(), "x0"
    for before, after, stride in [(1, 32, 1), (32, 64, 2), (64, 64, 1), (64, 128, 2)]:
        features = layers.rectified(features, before, after, 3, stride)
    return layers.classifier("1,64,64", features, 128, 4)


def resnet50():
    """As torchvision's is exported, with the batch norms folded into the convolutions."""
    layers, channels = Layers(), 64
    pooling = "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], strides = [2, 2]>"
    features = layers.node(pooling, layers.rectified("x0", 3, channels, 7, 2))
    for stage, (width, blocks) in enumerate(RESNET50_STAGES):
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            narrow = layers.rectified(layers.rectified(features, channels, width, 1), width, width, 3, stride)
            branch = layers.convolution(narrow, width, 4 * width, 1, gain=0.25)  # or the sums outgrow float16
            shortcut = features if block else layers.convolution(features, channels, 4 * width, 1, stride)
            features, channels = layers.node("Relu", layers.node("Add", branch, shortcut)), 4 * width
    return layers.classifier("3,224,224", features, channels, 1000)
