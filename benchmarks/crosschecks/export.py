"""Export an ImageNet model of timm's to ONNX, with its contract."""

import click
import timm
import torch

from benchmarks.support.data import OUT


def export(name):
    """The network, and the path of its ONNX file."""
    network = timm.create_model(name, pretrained=True).eval()
    path = OUT / f"{name.split('.')[0]}.onnx"
    if not path.exists():
        OUT.mkdir(exist_ok=True)
        config = network.pretrained_cfg
        example = torch.zeros(2, *config["input_size"])
        torch.onnx.export(
            network, (example,), path, input_names=["image"], dynamic_shapes=[{0: "batch"}], verbose=False
        )
        contract = f'fit = "resize"\nmean = {list(config["mean"])}\nstd = {list(config["std"])}\n'
        path.with_suffix(".toml").write_text(contract)
    return network, path


@click.command(help=__doc__)
@click.argument("name", default="resnet18.a1_in1k")
def main(name):
    print(f"saved {export(name)[1]}")


if __name__ == "__main__":
    main()
