"""Train a small CNN and write it as NAME.onnx, with NAME.toml beside it.

Trains the demo model on simulated chips, or your own on a folder of class folders.
Needs torch, onnx, pillow and scipy. From the repository root:

    PYTHONPATH=cli:client python scripts/train.py
    PYTHONPATH=cli:client python scripts/train.py --flawed
    python scripts/train.py --images mstar/train --size 100 --out models/mstar.onnx
    python scripts/train.py --images mstar/train --size 100 --network resnet50.tv_in1k --rate 0.001 --out r50.onnx
"""

import argparse
import itertools
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

DEMO_MODEL = Path(__file__).resolve().parents[1] / "cli/masklight_cli/demo/simulated.onnx"
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff"}
CHIPS_PER_CLASS = 1500
HELD_OUT_SHARE = 0.1
BATCH_SIZE = 32
RATE = 0.01
MAX_SHIFT = 3
MIN_SIZE = 16
OPSET = 17


class DataError(Exception):
    """The training images cannot be used."""


@dataclass(frozen=True)
class Dataset:
    images: Tensor  # [count, 1, size, size], in 0..1
    classes: Tensor  # indices into labels
    labels: list[str]


def simulated_dataset(seed: int, flawed: bool) -> Dataset:
    # Imported here so that training on a folder does not need Masklight on the path.
    from masklight_cli.demo.simulator import CLUTTER, LABELS, SHADOW, simulate, with_flaw

    rng = np.random.default_rng(seed)
    classes = list(range(len(LABELS))) * CHIPS_PER_CLASS
    chips = [simulate(LABELS[index], rng) for index in classes]
    for chip in chips:
        # The shadow's outline also tells the class. Hiding it half the time makes the model learn the vehicle.
        if rng.random() < 0.5:
            shadow = chip.regions == SHADOW
            chip.pixels[shadow] = rng.choice(chip.pixels[chip.regions == CLUTTER], shadow.sum())
    pixels = np.stack([(with_flaw(chip, rng) if flawed else chip).pixels for chip in chips])
    return Dataset(torch.from_numpy(pixels)[:, None] / 255, torch.tensor(classes), list(LABELS))


def folder_dataset(root: Path, size: int) -> Dataset:
    folders = sorted(path for path in root.glob("[!.]*") if path.is_dir())
    if len(folders) < 2:
        raise DataError(f"{root} must be a folder with one subfolder for each of at least two classes")
    images, classes = [], []
    for index, folder in enumerate(folders):
        paths = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)
        if len(paths) < 2:
            raise DataError(f"{folder} needs at least two PNG, JPEG or TIFF images: one to train on, one to hold out")
        images += [read_centre(path, size) for path in paths]
        classes += [index] * len(paths)
    return Dataset(torch.from_numpy(np.stack(images))[:, None], torch.tensor(classes), [f.name for f in folders])


def read_centre(path: Path, size: int) -> NDArray[np.float32]:
    """Read the central square as grey in 0..1. Resizing would leak the chip's size, which in MSTAR tells the class."""
    try:
        with Image.open(path) as image:
            # Pillow reads 16-bit RGB at 8-bit precision, but keeps all of 16-bit grey.
            # Its conversion to 8-bit grey clips deeper pixels instead of scaling them.
            pixels = np.asarray(image if image.mode.startswith(("I", "F")) else image.convert("L"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise DataError(f"cannot read {path}: {error}") from error
    if pixels.dtype.kind != "u":
        raise DataError(f"{path} must have unsigned 8- or 16-bit pixels")
    height, width = pixels.shape
    if min(height, width) < size:
        raise DataError(f"{path} is {width}x{height}, too small for --size {size}")
    top, left = (height - size) // 2, (width - size) // 2
    return np.asarray(pixels[top : top + size, left : left + size] / np.iinfo(pixels.dtype).max, dtype=np.float32)


def split(data: Dataset) -> tuple[Dataset, Dataset]:
    """Return the training and held-out parts, with every class in both."""
    held_out = torch.zeros(len(data.classes), dtype=torch.bool)
    for index in range(len(data.labels)):
        members = torch.where(data.classes == index)[0]
        held_out[members[torch.randperm(len(members))[: math.ceil(HELD_OUT_SHARE * len(members))]]] = True
    return (
        Dataset(data.images[~held_out], data.classes[~held_out], data.labels),
        Dataset(data.images[held_out], data.classes[held_out], data.labels),
    )


def block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def build_network(class_count: int) -> nn.Module:
    """Ends in global average pooling and one linear layer, so that class activation mapping applies."""
    return nn.Sequential(
        block(1, 16, kernel=5, stride=2),
        block(16, 16, stride=2),
        block(16, 32, stride=2),
        block(32, 32),
        block(32, 48),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(48, class_count),
    )


def pretrained_network(name: str, class_count: int) -> nn.Module:
    """One of timm's, with a pooled head in place of its own, which may need larger images."""
    import timm

    trunk = timm.create_model(name, pretrained=True, in_chans=1, num_classes=0)
    trunk = nn.Sequential(*itertools.takewhile(lambda layer: layer not in heads_of(trunk), trunk.children()))
    return nn.Sequential(nn.BatchNorm2d(1), trunk, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LazyLinear(class_count))


def heads_of(network: nn.Module) -> list[nn.Module]:
    return [layer for name, layer in network.named_children() if name in ("pre_logits", "global_pool", "head")]


def augment(images: Tensor) -> Tensor:
    """Vary position and gain, so that neither can stand in for the class."""
    shifts = torch.randint(-MAX_SHIFT, MAX_SHIFT + 1, (2,)).tolist()
    gains = torch.empty(len(images), 1, 1, 1).uniform_(0.8, 1.25)
    return (images.roll(shifts, dims=(2, 3)) * gains).clamp(max=1)


def train(network: nn.Module, data: Dataset, epochs: int, rate: float = RATE) -> None:
    batch_count = math.ceil(len(data.classes) / BATCH_SIZE)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=rate, total_steps=epochs * batch_count)
    network.train()
    for epoch in range(1, epochs + 1):
        total_loss = 0.0
        for batch in torch.randperm(len(data.classes)).tensor_split(batch_count):
            # Smoothing keeps the probabilities from saturating, which would hide the effect of masking a region.
            loss = nn.functional.cross_entropy(
                network(augment(data.images[batch])), data.classes[batch], label_smoothing=0.05
            )
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()
            total_loss += loss.item()
        print(f"epoch {epoch}/{epochs}: loss {total_loss / batch_count:.3f}", flush=True)
    network.eval()


@torch.no_grad()
def accuracy(network: nn.Module, data: Dataset) -> float:
    predictions = torch.cat([network(batch).argmax(dim=1) for batch in torch.split(data.images, BATCH_SIZE)])
    return (predictions == data.classes).float().mean().item()


def write_model(network: nn.Module, example: Tensor, path: Path) -> None:
    # The TorchScript exporter writes opset 17 directly and records no source paths or stack traces.
    torch.onnx.export(
        network,
        (example,),
        path,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=OPSET,
        dynamo=False,
    )
    onnx.checker.check_model(path, full_check=True)


def write_settings(labels: list[str], path: Path) -> None:
    quoted = ", ".join(toml_string(label) for label in labels)
    path.write_text(f'labels = [{quoted}]\noutput = "logits"\nfit = "center-crop"\n', encoding="utf-8")


def toml_string(text: str) -> str:
    escaped = (char if char.isprintable() and char not in '"\\' else f"\\U{ord(char):08X}" for char in text)
    return f'"{"".join(escaped)}"'


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=Path, metavar="DIR", help="folder of class folders (default: simulate chips)")
    parser.add_argument("--size", type=int, metavar="N", help="side of the centre crop; required with --images")
    parser.add_argument("--out", type=Path, metavar="PATH", help="the .onnx file to write; required with --images")
    parser.add_argument("--flawed", action="store_true", help="train the demo's model that learns a shortcut")
    parser.add_argument("--network", metavar="NAME", help="fine-tune this one of timm's, such as vgg16.tv_in1k")
    parser.add_argument("--rate", type=float, default=RATE, help="the highest learning rate (default: %(default)s)")
    parser.add_argument("--epochs", type=int, default=20, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    args = parser.parse_args()
    if args.images and (args.size is None or args.out is None):
        parser.error("--images requires --size and --out")
    if args.images and args.flawed:
        parser.error("--flawed applies only to simulated chips")
    if args.size is not None and not args.images:
        parser.error("--size applies only with --images")
    if args.size is not None and args.size < MIN_SIZE:
        parser.error(f"--size must be at least {MIN_SIZE}")
    if args.out and args.out.suffix != ".onnx":
        parser.error("--out must end in .onnx")
    if args.epochs < 1 or args.seed < 0:
        parser.error("--epochs must be at least 1 and --seed at least 0")
    return args


def main() -> None:
    args = parse_arguments()
    out: Path = args.out or (DEMO_MODEL.with_stem("flawed") if args.flawed else DEMO_MODEL)
    torch.manual_seed(args.seed)
    # The order of floating-point sums depends on the thread count, and with it the trained weights.
    torch.set_num_threads(1)
    try:
        training, held_out = split(
            folder_dataset(args.images, args.size) if args.images else simulated_dataset(args.seed, args.flawed)
        )
        out.parent.mkdir(parents=True, exist_ok=True)
    except (DataError, OSError) as error:
        raise SystemExit(f"error: {error}") from error

    classes = len(training.labels)
    network = pretrained_network(args.network, classes) if args.network else build_network(classes)
    if args.network:
        network(training.images[:2])  # which sizes the head
    train(network, training, args.epochs, args.rate)
    print(f"held-out accuracy: {accuracy(network, held_out):.2%} on {len(held_out.classes)} images")
    write_model(network, training.images[:1], out)
    write_settings(training.labels, out.with_suffix(".toml"))
    print(f"wrote {out} and {out.with_suffix('.toml')}")


if __name__ == "__main__":
    main()
