"""Exports DETR, and sets its detections beside those that transformers decodes from the PyTorch model."""

import numpy as np
import torch
from PIL import Image
from transformers import DetrForObjectDetection, DetrImageProcessor

import masklight
from benchmarks.support import data

NAME, SIZE = "facebook/detr-resnet-50", (480, 640)


class TwoOutputs(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, pixel_values):
        found = self.network(pixel_values)
        return found.logits, found.pred_boxes


@torch.no_grad()
def differences(count):
    network, path = DetrForObjectDetection.from_pretrained(NAME).eval(), data.OUT / "detr.onnx"
    processor = DetrImageProcessor(size={"height": SIZE[0], "width": SIZE[1]})
    if not path.exists():
        names = {"input_names": ["pixel_values"], "output_names": ["logits", "pred_boxes"]}
        torch.onnx.export(TwoOutputs(network).eval(), (torch.zeros(1, 3, *SIZE),), path, **names, verbose=False)
    model = masklight.load(path, device="cpu", mean=processor.image_mean, std=processor.image_std)
    for photograph in data.photographs(count):
        image = np.asarray(Image.open(photograph).convert("RGB").resize(SIZE[::-1]))
        outputs = network(**processor(image, return_tensors="pt"))
        (expected,) = processor.post_process_object_detection(outputs, 0.25, [SIZE])
        order, found = expected["scores"].argsort(descending=True), model.predict(image).detections
        assert [each.class_index for each in found] == expected["labels"][order].tolist()
        boxes = expected["boxes"][order].numpy().clip(0, 2 * SIZE[::-1])
        pixels = np.abs(boxes - [each.xyxy for each in found]).max()
        score = np.abs(expected["scores"][order].numpy() - [each.score for each in found]).max()
        yield [photograph.stem, len(found), len(order), f"{pixels:.0e}", f"{score:.0e}"]
