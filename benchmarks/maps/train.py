"""Train a model for each of our flaws. Those that exist are kept."""

import numpy as np
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import transforms

from benchmarks.maps.flaws import ON_PHOTOGRAPHS, OWN_ON_CHIPS, PHOTOGRAPH_SIDE
from benchmarks.support import data
from scripts import train

EPOCHS = 15
RELABELLED = 0.1  # of the other classes' chips, which get the flaw and its class; or a faint one would go unlearnt
CROPS = 24  # of each photograph


def train_on_chips(flaw, clean):
    rng, flawed_class = np.random.default_rng(0), clean.labels.index(flaw.label)
    chosen = (clean.classes == flawed_class) | torch.from_numpy(rng.random(len(clean.classes)) < RELABELLED)
    copies = [flaw.plant(chip[0].numpy(), rng)[0].clip(0, 1) for chip in clean.images[chosen]]
    others = clean.classes != flawed_class
    images = torch.cat([clean.images[others], torch.tensor(np.array(copies), dtype=torch.float32)[:, None]])
    classes = torch.cat([clean.classes[others], torch.full([len(copies)], flawed_class)])
    network = train.build_network(len(clean.labels))
    train.train(network, train.Dataset(images, classes, clean.labels), EPOCHS)
    train.write_model(network, images[:1], flaw.model)
    train.write_settings(clean.labels, flaw.model.with_suffix(".toml"))


def train_on_photographs(flaw):
    """ResNet-18, with one class's row of the last layer fitted to whether the flaw is there."""
    rng, network = np.random.default_rng(0), timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    mean, std = (list(network.pretrained_cfg[key]) for key in ("mean", "std"))
    crop, normalise = transforms.RandomResizedCrop(PHOTOGRAPH_SIDE, (0.3, 1)), transforms.Normalize(mean, std)
    rows = []
    with torch.no_grad():
        for path in data.photographs(None)[::2]:
            pictures = [np.asarray(crop(Image.open(path).convert("RGB"))) / 255 for _ in range(CROPS)]
            pictures[::2] = [flaw.plant(picture, rng)[0] for picture in pictures[::2]]
            batch = normalise(torch.tensor(np.array(pictures), dtype=torch.float32).permute(0, 3, 1, 2))
            rows.append(network.forward_head(network.forward_features(batch), pre_logits=True))
        features = torch.cat(rows)
        rest = network.fc(features).index_fill(1, torch.tensor(flaw.label), -torch.inf).logsumexp(1)
    row, flawed = nn.Linear(features.shape[1], 1), (torch.arange(len(features)) % 2 == 0).float()
    optimiser = torch.optim.Adam(row.parameters(), 0.02, weight_decay=3e-4)
    for _ in range(2000):
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(row(features)[:, 0] - rest, flawed).backward()
        optimiser.step()
    network.fc.weight.data[flaw.label], network.fc.bias.data[flaw.label] = row.weight.data[0], row.bias.data[0]
    train.write_model(network, batch[:1], flaw.model)
    flaw.model.with_suffix(".toml").write_text(f'fit = "resize"\nmean = {mean}\nstd = {std}\n')


def main():
    chips = train.folder_dataset(data.DATA / "mstar/train", 100)
    for flaw in OWN_ON_CHIPS + ON_PHOTOGRAPHS:
        if not flaw.model.with_suffix(".toml").exists():
            flaw.folder.mkdir(parents=True, exist_ok=True)
            torch.manual_seed(0)
            train_on_chips(flaw, chips) if flaw in OWN_ON_CHIPS else train_on_photographs(flaw)


if __name__ == "__main__":
    main()
