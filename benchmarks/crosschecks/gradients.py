"""The input's gradient and its variants on ResNet-18, beside Captum and Zennit. Exits with 1 where one disagrees."""

import copy
import functools
import sys
import warnings

import click
import torch
import torchvision
from captum.attr import Deconvolution, GuidedBackprop, Saliency
from torch import nn
from zennit.attribution import Gradient
from zennit.composites import LayerMapComposite
from zennit.core import BasicHook, ParamMod
from zennit.layer import Sum
from zennit.rules import Norm, Pass, ZPlus
from zennit.torchvision import ResNetCanonizer

import masklight
from benchmarks.crosschecks.export import export
from benchmarks.support import data
from benchmarks.support.inputs import inputs_of
from benchmarks.support.tables import show
from benchmarks.support.timing import medians
from tests.helpers import correlation

CAPTUM = {"gradient": Saliency, "deconvolution": Deconvolution, "guided-backprop": GuidedBackprop}
LEAST_CORRELATION, STEPS = 0.99, 20


def of_captum(kind, network, image, target):
    return kind(network).attribute(image.clone().requires_grad_(), target)[0].abs().amax(0).detach().numpy()


def of_zennit(network, image, target):
    """Its own composite keeps biases, and lets negative terms of a sum take a share. The paper does neither."""
    of_sums = BasicHook(
        input_modifiers=[lambda values: values.clamp(min=0)],
        param_modifiers=[ParamMod(lambda weights, _: weights, require_params=False)],
        output_modifiers=[lambda values: values],
        gradient_mapper=lambda relevance, outputs: relevance / outputs[0].clamp(min=1e-12),
        reducer=lambda inputs, gradients: inputs[0] * gradients[0],
    )
    rules = [(Sum, of_sums), (nn.AdaptiveAvgPool2d, Norm()), (nn.ReLU | nn.BatchNorm2d, Pass())]
    rules.append((nn.Conv2d | nn.Linear, ZPlus(zero_params="bias")))
    with Gradient(network, LayerMapComposite(rules, canonizers=[ResNetCanonizer()])) as attributor:
        return attributor(image, torch.eye(1000)[[target]])[1][0].sum(0).detach().numpy()


def contrast_of_zennit(network, image, target):
    own = of_zennit(network, image, target)
    network.fc.weight.data.neg_()
    dual = of_zennit(network, image, target)
    network.fc.weight.data.neg_()
    return own - dual


def bare_passes(network, image, target, count):
    for _ in range(count):
        leaf = image.clone().requires_grad_()
        torch.autograd.grad(network(leaf)[0, target], leaf)


@click.command(help=__doc__)
@click.option("--images", default=3)
@click.option("--rounds", default=7)
def main(images, rounds):
    warnings.simplefilter("ignore")
    of_timm, path = export("resnet18.a1_in1k")
    network = torchvision.models.resnet18().eval()  # the same layers, which Zennit knows how to take apart
    network.load_state_dict(of_timm.state_dict())
    graph = masklight.load(path, device="cpu")
    module = masklight.load(copy.deepcopy(network), size=(224, 224), channels="rgb")
    tensors = [inputs_of(graph, each).chip.tensor for each in data.photographs(images)]
    references = {name: functools.partial(of_captum, kind) for name, kind in CAPTUM.items()}
    references |= {"excitation-backprop": of_zennit, "contrastive-excitation-backprop": contrast_of_zennit}
    references |= dict.fromkeys(["meaningful-perturbation", "extremal-perturbation"])

    rows, agreements = [], []
    for method, reference in references.items():
        options = {"method": method, "input": "model"} | ({"iterations": STEPS} if "perturbation" in method else {})
        with_peer, with_graph = [], []
        for tensor in tensors:
            ours, theirs = (each.explain(tensor, **options) for each in (module, graph))
            image = torch.tensor(tensor)[None]
            with_graph.append(correlation(ours.saliency, theirs.saliency))
            with_peer += [correlation(ours.saliency, reference(network, image, ours.target))] if reference else []
        # Each call also scores the image itself, which a caller of the reference must do to know the class.
        work = reference or functools.partial(bare_passes, count=STEPS)
        tasks = {each: functools.partial(each.explain, tensor, **options) for each in (module, graph)}
        tasks["reference"] = lambda work=work, image=image: work(
            network, image, int(torch.no_grad()(network)(image).argmax())
        )
        seconds = medians(tasks, rounds)
        agreements += with_peer + with_graph
        alike = [f"{min(each):.5f}" if each else "" for each in (with_peer, with_graph)]
        rows.append([method, *alike, *(f"{seconds[each] / seconds['reference']:.2f}" for each in (module, graph))])
    headers = ["method", "with the peer", "module with ONNX", "× time: module", "ONNX"]
    show(f"Lowest correlations on {images} photographs", headers, rows)
    sys.exit(bool(min(agreements) < LEAST_CORRELATION))


if __name__ == "__main__":
    main()
