"""What `masklight inspect` prints."""

import json
from pathlib import Path

import click

from masklight import Model, Prediction
from masklight.contract.classifier import Classifier
from masklight.describe import method_infos
from masklight.errors import InvalidInput
from masklight.whitebox.layers import feature_layers, find_cut
from masklight_cli.printing import print_table, print_warnings

LEFT_OUT = {
    "labels": '# labels = "labels.txt"  # one a line, or a list',
    "fit": '# fit = "center-crop"  # or "resize" or "resize-crop": for images of another size',
    "sar": '# sar = {detect = "magnitude", clip = [0, 0.25], shadows = "up"}  # for radar samples',
}
INFERRED_FROM = {
    "layout": "the input's shape",
    "size": "the input's shape",
    "channels": "the input's shape",
    "scale": "the default for the input's type",
    "mean": "the default",
    "std": "the default",
    "output_name": "the graph's outputs",
}


def print_model(model: Model) -> None:
    classifier = model.classifier
    spec, labels = classifier.input, model.labels
    reasons = INFERRED_FROM | dict.fromkeys(classifier.keys.model_fields_set, "the contract") | classifier.reasons
    reasons["precision"] = "the contract"
    shape = f"{spec.channels} × {spec.height or 'any'} × {spec.width or 'any'}{', flattened' if spec.flat else ''}"
    shown_labels = ", ".join(labels[:5]) + (", …" if len(labels) > 5 else "")
    click.echo(f"{model.name}: {classifier.precision}, on {model.device}, digest {model.digest}\n")
    rows = [
        ["input", f"{spec.name!r}, {spec.dtype}, {shape}", "the graph"],
        ["labels", f"{len(labels)}: {shown_labels}", reasons["labels"]],
        *([key, _toml(value), reasons[key]] for key, value in classifier.contract.items()),
    ]
    print_table(["key", "value", "from"], rows)
    click.echo(f"\nbatches: {classifier.reasons['batch']}")
    if "precision" in classifier.reasons:
        click.echo(f"precision: {classifier.reasons['precision']}")

    infos = method_infos(classifier)
    click.echo(f"methods: {', '.join(info.name for info in infos if not info.unavailable)}")
    for reason in dict.fromkeys(info.unavailable for info in infos if info.unavailable):
        click.echo(f"  {reason}")
    try:
        click.echo(f"feature layer: {find_cut(classifier).layer}, of {', '.join(feature_layers(classifier))}")
    except InvalidInput:
        return  # the reason stands above


def starter_contract(classifier: Classifier) -> str:
    values = classifier.contract
    if classifier.reasons["labels"] != "class indices":
        values = {"labels": list(classifier.labels)} | values
    lines = [f"{key} = {_toml(value)}" for key, value in values.items()]
    lines += [line for key, line in LEFT_OUT.items() if key not in values]
    if "weights_digest" not in values:
        lines.append(f'# weights_digest = "{classifier.weights_digest}"  # refuses any other weights')
    return "\n".join(["# The model gets (pixels * scale - mean) / std, with pixels in 0..1.", *lines])


def print_prediction(image: Path, prediction: Prediction) -> None:
    click.echo(f"\n{image.name}: {'; '.join(prediction.provenance.conversion)}\n")
    top = prediction.probabilities.argsort()[::-1][:5]
    rows = ([int(index), prediction.labels[index], float(prediction.probabilities[index])] for index in top)
    print_table(["class", "label", "probability"], rows)
    print_warnings(prediction.warnings)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
