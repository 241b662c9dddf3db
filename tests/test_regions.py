import numpy as np
import pytest
from PIL import Image

from masklight import Box, InvalidInput
from tests import graphs
from tests.files import CAT, VOC, encoded, geotiff, npy

MASK = np.zeros((10, 16), bool)
MASK[2:5, 8:14] = True


def coloured(labels):
    image = Image.fromarray(labels.astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0])
    return encoded(image)


def shaped(tag, **values):
    fields = "".join(f"<{name}>{value}</{name}>" for name, value in values.items())
    return f"<annotation><object><name>dog</name><{tag}>{fields}</{tag}></object></annotation>".encode()


@pytest.fixture
def score(load):
    model = load(graphs.any_size(), 'labels = ["cat", "dog", "fox"]')
    saliency = 1.0 + 9 * MASK  # 180 of its 322 lie in the mask

    def scored(region, target="dog", **options):
        return model.evaluate(
            np.full((10, 16), 0.5), saliency, target=target, region=region, metrics="location", **options
        )

    return scored


@pytest.mark.parametrize(
    "region",
    [
        MASK,
        MASK.astype(np.uint8),
        MASK.astype(float),
        npy(MASK),
        encoded(MASK),
        encoded(MASK.astype(np.uint8) * 255),
        encoded(Image.fromarray(MASK).convert("RGBA")),
        coloured(MASK),
        encoded(np.dstack([np.zeros((10, 16, 3), np.uint8), MASK.astype(np.uint8) * 255])),
        encoded(
            (np.where(MASK, 1, 9)[..., None] * [200, 0, 0, 0] % 256 + MASK[..., None] * [0, 0, 0, 128]).astype("u1")
        ),
        geotiff(np.where(MASK, 1, 255).astype(np.uint8), 255),
        shaped("rotated_bndbox", x1=8, y1=2, x2=14, y2=2, x3=14, y3=5, x4=8, y4=5),
        shaped("robndbox", cx=11, cy=3.5, w=3, h=6, angle=np.pi / 2),
        shaped("segm", a="8,2", b="11,2", c="14,2", d="14,5", e="8,5"),
        Box(row_start=2, row_stop=5, column_start=8, column_stop=14),
        [Box(row_start=2, row_stop=5, column_start=left, column_stop=left + 4) for left in (8, 10)],
        VOC.format("").encode(),
        VOC.format(CAT).replace("\n", "\r\n").encode("utf-8-sig"),
        VOC.format("").encode("utf-16"),
    ],
    ids=lambda region: type(region).__name__,
)
def test_every_form_of_a_region_marks_the_same_pixels(region, score):
    assert score(region).proportion == pytest.approx(180 / 322)


def test_voc_boxes_of_the_targets_class_count_or_else_all(score):
    region = VOC.format(CAT).encode()
    assert [score(region, target).proportion for target in ("cat", "fox")] == pytest.approx([20 / 322, 200 / 322])
    assert score(region).area_share == pytest.approx({"clutter": 122 / 160, "dog": 18 / 160, "cat": 20 / 160})


def test_a_rotated_box_covers_its_own_area_and_not_its_bounding_boxs(score):
    diamond = shaped("robndbox", cx=8, cy=5, w=6, h=6, angle=0.6)
    assert 160 * score(diamond).area_share["dog"] == pytest.approx(36, abs=2)


@pytest.mark.parametrize("value", [7, 255])
@pytest.mark.parametrize(
    "save", [np.asarray, lambda mask: encoded(mask, transparency=0), lambda mask: encoded(np.dstack([mask] * 4))]
)
def test_a_label_images_values_can_be_named(save, value, score):
    scored = score(save(MASK.astype(np.uint8) * value), region_labels={0: "sea", value: "ship"}, select="ship")
    assert scored.evidence_share == pytest.approx({"sea": 142 / 322, "ship": 180 / 322})


@pytest.mark.parametrize(
    ("region", "message"),
    [
        (MASK.T, "it is 16×10, but must be one plane of the image's size, 10×16"),
        (MASK * 7, "the value 7 has no name"),
        (geotiff(MASK.astype(np.uint8) * 255, 255), "no-data or transparent, which leaves no object"),
        (encoded(MASK.astype(np.uint8), "JPEG"), "JPEG changes the values"),
        (Box(row_start=5, row_stop=2, column_start=0, column_stop=4), "is empty, or leaves the image"),
        ([2, 5, 8, 14], r"give a Box\("),
        (VOC.format("").replace("16", "32").encode(), "describes a 10×32 image"),
        (VOC.format("").replace(">9<", "><").encode(), "no number at object/bndbox/xmin"),
        (VOC.encode()[:60], "can't read this XML file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_region_is_refused_with_its_cause(region, message, score):
    with pytest.raises(InvalidInput, match=f"region: .*{message}"):
        score(region)
