"""Masklight's maps and metrics against PyTorch's on the same weights. Exits with 1 where one disagrees."""

import sys

import click
import numpy as np
import onnx
import torch
from captum.attr import Occlusion
from pytorch_grad_cam import GradCAM, GradCAMPlusPlus, ScoreCAM, XGradCAM
from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget
from torch import nn
from torchvision.transforms.functional import gaussian_blur

import masklight
from benchmarks.crosschecks.export import export
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from benchmarks.support.tables import show

CAMS = {"grad-cam": GradCAM, "grad-cam++": GradCAMPlusPlus, "xgrad-cam": XGradCAM, "score-cam": ScoreCAM}
LEAST_CORRELATION = 0.99
LARGEST_ERRORS = {"occlusion": 1e-4, "insertion": 0.01, "deletion": 0.01}


def sequential(path):
    """A chain of ONNX nodes as PyTorch layers with the same weights, and its last convolution's ReLU."""
    graph = onnx.load(path).graph
    weights = {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer}
    plain = {"Relu": nn.ReLU, "Flatten": nn.Flatten, "GlobalAveragePool": lambda: nn.AdaptiveAvgPool2d(1)}
    layers = []
    for node in graph.node:
        given = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        if node.op_type in plain:
            layers.append(plain[node.op_type]())
        elif node.op_type == "MaxPool":
            layers.append(nn.MaxPool2d(given["kernel_shape"], given["strides"]))
        else:
            weight, bias = (weights[name] for name in node.input[1:])
            sizes = (weight.shape[1], weight.shape[0])
            if node.op_type == "Conv":
                layers.append(nn.Conv2d(*sizes, given["kernel_shape"], given["strides"], given["pads"][:2]))
                last_relu = len(layers)
            else:
                layers.append(nn.Linear(*sizes))
            layers[-1].load_state_dict({"weight": weight, "bias": bias})
    return nn.Sequential(*layers).eval(), layers[last_relu]


@torch.no_grad()
def closed_form_cam(network, layer, image, target):
    features = []
    with layer.register_forward_hook(lambda module, inputs, output: features.append(output)):
        network(image)
    linear = [module for module in network.modules() if isinstance(module, nn.Linear)][-1]
    small = torch.einsum("c,bchw->bhw", linear.weight[target], features[0])
    return nn.functional.interpolate(small[None], image.shape[2:], mode="bilinear")[0, 0].numpy()


@torch.no_grad()
def area_under_curve(classify, start, finish, saliency, target, steps):
    """Petsiuk et al.'s procedure, one step after the other, with no code of Masklight's."""
    order = torch.from_numpy(saliency).flatten().argsort(descending=True)
    current = start.clone()
    scores = [classify(current)[0, target]]
    for pixels in order.tensor_split(steps):
        current.flatten(2)[..., pixels] = finish.flatten(2)[..., pixels]
        scores.append(classify(current)[0, target])
    return float(torch.trapezoid(torch.stack(scores), dx=1 / steps))


def check_image(model, network, layer, path, pooled, steps):
    tensor = inputs_of(model, path).chip.tensor
    image = torch.from_numpy(tensor)[None]
    classify = nn.Sequential(network, nn.Softmax(dim=1))
    target = int(classify(image).argmax())

    def ours(method, **options):
        return model.explain(tensor, input="model", method=method, target=target, **options).saliency

    references = {"cam": closed_form_cam(network, layer, image, target)} if pooled else {}
    for name, kind in CAMS.items():
        with kind(network, [layer]) as reference:
            references[name] = reference(image, [ClassifierOutputTarget(target)])[0]
    found = {name: np.corrcoef(ours(name).ravel(), theirs.ravel())[0, 1] for name, theirs in references.items()}

    channels, patch = len(tensor), tensor.shape[1] // 4
    stride = patch // 2 + 1  # so that the last squares hang over the edge
    windows = {"sliding_window_shapes": (channels, patch, patch), "strides": (channels, stride, stride)}
    captum = Occlusion(classify).attribute(image, target=target, **windows)[0, 0].detach().numpy()
    found["occlusion"] = np.abs(ours("occlusion", patch=patch, stride=stride) - captum).max()

    # A map without ties, which two implementations are free to break differently.
    saliency = ours("rise", masks=64)
    scored = model.evaluate(tensor, saliency, input="model", target=target, steps=steps, metrics="insertion-deletion")
    insertion = area_under_curve(classify, gaussian_blur(image, 41, 5.0), image, saliency, target, steps)
    deletion = area_under_curve(classify, image, torch.zeros_like(image), saliency, target, steps)
    return found | {"insertion": abs(scored.insertion_auc - insertion), "deletion": abs(scored.deletion_auc - deletion)}


@click.command(help=__doc__)
@data.images_option
@click.option("--chips", default=10)
@click.option("--photographs", default=3)
def main(images, chips, photographs):
    resnet, resnet_file = export("resnet18.a1_in1k")
    dense, pooled = (data.DATA / f"models/mstar_{name}.onnx" for name in ("alexnet", "gapnet"))
    sample = data.stratified(images, chips)
    networks = [
        (dense, *sequential(dense), sample, False, 100),
        (pooled, *sequential(pooled), sample, True, 100),
        (resnet_file, resnet, resnet.layer4, data.photographs(photographs), True, 32),
    ]
    checks = ["cam", *CAMS, *LARGEST_ERRORS]
    rows, agreed = [], True
    for file, network, layer, paths, has_cam, steps in networks:
        model = masklight.load(file, device="cpu")
        results = [check_image(model, network, layer, path, has_cam, steps) for path in paths]
        rows.append([model.name, *([""] * (not has_cam))])
        for check in checks[not has_cam :]:
            values = [result[check] for result in results]
            if check in LARGEST_ERRORS:
                agreed &= np.max(values) <= LARGEST_ERRORS[check]
                rows[-1].append(f"{np.max(values):.1e}")
            else:
                agreed &= np.min(values) >= LEAST_CORRELATION
                rows[-1].append(f"{np.min(values):.5f}")
    show("The lowest correlation of each CAM, and the largest error of the rest", ["model", *checks], rows)
    sys.exit(0 if agreed else 1)


if __name__ == "__main__":
    main()
