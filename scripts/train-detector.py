"""Train the demo's detector on simulated scenes, and write it with its contract. Its output has YOLOv8's layout.

Needs torch, onnx, pillow and scipy. From the repository root:

    PYTHONPATH=cli:client python scripts/train-detector.py
"""

import json

import numpy as np
import torch
from torch import nn
from train import DEMO_MODEL, OPSET, block

from masklight_cli.demo.simulator import LABELS, simulate_scene

OUT = DEMO_MODEL.with_stem("detector")
SCENES, SIDE, CROP, STRIDE = 3000, 128, 96, 8
STEPS, BATCH_SIZE = 2500, 16
USUAL_SIDE = 20  # pixels, of a box
REACH = 0.9  # cells, from a vehicle's centre, within which a cell answers for it


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        blocks = [block(1, 12, 5, 2), block(12, 24, stride=2), block(24, 24), block(24, 32, stride=2), block(32, 32)]
        self.layers = nn.Sequential(*blocks, block(32, 32), nn.Conv2d(32, 4 + len(LABELS), 1))
        nn.init.constant_(self.layers[-1].bias[4:], -4)  # most cells hold nothing

    def boxes_and_logits(self, images):
        """Centres and sizes in pixels. Both are [images, values, rows, columns]."""
        cells = self.layers(images)
        ones = torch.ones_like(cells[:, :1])
        centres = torch.cat([ones.cumsum(3), ones.cumsum(2)], 1) - 0.5
        return torch.cat([(centres + cells[:, :2]) * STRIDE, cells[:, 2:4].exp() * USUAL_SIDE], 1), cells[:, 4:]

    def forward(self, images):
        boxes, logits = self.boxes_and_logits(images)
        return torch.cat([boxes, logits.sigmoid()], 1).flatten(2)


def example(scene, rng):
    """A crop, with each cell's box and classes."""
    (pixels, vehicles), (top, left) = scene, rng.integers(SIDE - CROP + 1, size=2)
    image = (pixels[top : top + CROP, left : left + CROP] / 255 * rng.uniform(0.8, 1.25)).clip(max=1)
    y, x = (np.indices((CROP // STRIDE,) * 2) + 0.5) * STRIDE
    boxes, classes = np.zeros((4, *x.shape)), np.zeros((len(LABELS), *x.shape))
    for vehicle in vehicles:
        box = vehicle.box.moved(-top, -left)
        across, down = (box.column_start + box.column_stop) / 2, (box.row_start + box.row_stop) / 2
        near = np.hypot(x - across, y - down) < REACH * STRIDE
        boxes[:, near] = np.array([across, down, *box.size[::-1]])[:, None]
        classes[LABELS.index(vehicle.label), near] = 0.97  # short of 1, so that the scores don't saturate
    return image[None], boxes, classes


def train(network, rng):
    scenes = [simulate_scene(SIDE, 2, rng) for _ in range(SCENES)]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, max_lr=0.01, total_steps=STEPS)
    for step in range(1, STEPS + 1):
        batch = [example(scenes[index], rng) for index in rng.integers(SCENES, size=BATCH_SIZE)]
        images, boxes, classes = (torch.from_numpy(np.stack(each)).float() for each in zip(*batch, strict=True))
        found, logits = network.boxes_and_logits(images)
        has_vehicle = classes.any(1, keepdim=True)
        of_classes = nn.functional.binary_cross_entropy_with_logits(logits, classes, reduction="sum")
        loss = (of_classes + ((found - boxes).abs() * has_vehicle).sum() / STRIDE) / has_vehicle.sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 500 == 0:
            print(f"step {step}/{STEPS}: loss {loss.item():.3f}", flush=True)


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the order of sums, and so the weights, depend on it
    train(network := Detector(), np.random.default_rng(0))
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 1, CROP, CROP),),
        OUT,
        input_names=["images"],
        output_names=["output0"],
        dynamic_axes={"images": {0: "batch", 2: "height", 3: "width"}, "output0": {0: "batch", 2: "cells"}},
        opset_version=OPSET,
        dynamo=False,
    )
    OUT.with_suffix(".toml").write_text(f'labels = {json.dumps(LABELS)}\ndetector = "yolov8"\n', encoding="utf-8")
    print(f"wrote {OUT} and {OUT.with_suffix('.toml')}")


if __name__ == "__main__":
    main()
