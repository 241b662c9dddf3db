"""What `masklight inspect` prints."""

import json
from pathlib import Path

import click

from masklight import Model, Prediction
from masklight.backends.black_box import BlackBox
from masklight.backends.onnx.layers import feature_layers, find_cut, with_graph
from masklight.core.errors import InvalidInput
from masklight_api.results import headline
from masklight_cli.printing import print_table, print_warnings

MOST_LISTED = 20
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
    "output_name": "the graph's outputs",
    "detector": "the graph's outputs",
}


def print_model(model: Model) -> None:
    black_box = model.black_box
    spec, labels = black_box.input, model.labels
    reasons = INFERRED_FROM | dict.fromkeys(black_box.keys.model_fields_set, "the contract") | black_box.reasons
    reasons["precision"] = "the contract"
    shape = f"{spec.channels} × {spec.height or 'any'} × {spec.width or 'any'}{', flattened' if spec.flat else ''}"
    shown_labels = ", ".join(labels[:5]) + (", …" if len(labels) > 5 else "")
    click.echo(f"{model.name}: {black_box.precision}, on {model.device}, digest {model.digest}\n")
    rows = [
        ["input", f"{spec.name!r}, {spec.dtype}, {shape}", "the model"],
        ["labels", f"{len(labels)}: {shown_labels}", reasons["labels"]],
        *([key, _toml(value), reasons.get(key, "the default")] for key, value in black_box.contract.items()),
    ]
    print_table(["key", "value", "from"], rows)
    click.echo(f"\nbatches: {black_box.reasons['batch']}")
    if "precision" in black_box.reasons:
        click.echo(f"precision: {black_box.reasons['precision']}")

    infos = model.info().methods
    click.echo(f"methods: {', '.join(info.name for info in infos if not info.unavailable)}")
    for reason in dict.fromkeys(info.unavailable for info in infos if info.unavailable):
        click.echo(f"  {reason}")
    try:
        click.echo(f"feature layer: {find_cut(black_box).layer}, of {', '.join(feature_layers(with_graph(black_box)))}")
    except InvalidInput:
        return  # the reason stands above


def starter_contract(black_box: BlackBox) -> str:
    values = black_box.contract
    if black_box.reasons["labels"] != "class indices":
        values = {"labels": list(black_box.labels)} | values
    lines = [f"{key} = {_toml(value)}" for key, value in values.items()]
    lines += [line for key, line in LEFT_OUT.items() if key not in values]
    if black_box.keys.endpoint:
        lines.insert(0, "# Keep the endpoint, and the keys of its connection, as they are.")
    if "weights_digest" not in values:
        lines.append(f'# weights_digest = "{black_box.weights_digest}"  # refuses any other weights')
    return "\n".join(["# The model gets (pixels * scale - mean) / std, with pixels in 0..1.", *lines])


def print_prediction(image: Path, prediction: Prediction) -> None:
    click.echo(f"\n{image.name}: {'; '.join(prediction.provenance.conversion)}\n")
    if prediction.detections:
        found = ([each.class_index, each.label, each.score, each.box] for each in prediction.detections[:MOST_LISTED])
        print_table(["class", "label", "score", "box"], found)
    else:
        top = prediction.probabilities.argsort()[::-1][:5]
        rows = ([int(index), prediction.labels[index], float(prediction.probabilities[index])] for index in top)
        print_table(["class", "label", "probability"], rows)
    if prediction.backdrop:
        click.echo(headline(prediction))
    print_warnings(prediction.warnings)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)
