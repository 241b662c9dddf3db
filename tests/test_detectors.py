import runpy

import numpy as np
import onnxruntime as ort
import pytest
from PIL import Image

import masklight
from masklight import Box, Detection, InvalidInput, ModelError
from masklight.methods import METHODS
from masklight_cli.demo.samples import DETECTOR
from masklight_cli.demo.simulator import simulate_scene
from masklight_client import Client
from tests import graphs, plain_decoding
from tests.detector_graphs import EDGES, confidence, of_bright_cells, picture, with_cells, with_layout
from tests.helpers import command, correlation, inputs_of, rise_masks

LAYOUTS = ["yolov8", "yolov5", "yolox", "detr", "boxes-scores", "end-to-end"]
FIRST, THIRD = Box(16, 28, 8, 24), Box(32, 56, 36, 56)
YOLOV8 = 'detector = "yolov8"'


def rows(prediction):
    return np.reshape([[*each.xyxy, each.score, each.class_index] for each in prediction.detections], (-1, 6))


def share_in(explanation, box):
    evidence = np.abs(explanation.saliency)
    return evidence[box.slices].sum() / evidence.sum()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_recognised_and_gives_the_known_boxes(layout, load):
    model, image = load(with_layout(layout), 'labels = ["a", "b"]'), picture(0, 2)
    assert model.info().contract["detector"] == layout
    # DETR is trained not to repeat itself, so its repeats aren't suppressed.
    expected = [[*EDGES[i], confidence(image, i), i // 2] for i in ([0, 1, 2] if layout == "detr" else [0, 2])]
    np.testing.assert_allclose(sorted(rows(model.predict(image)).tolist()), expected, atol=1e-3)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_detection_gets_a_map_of_its_own_box(layout, load):
    model, image = load(with_layout(layout), 'labels = ["a", "b"]'), picture(0, 2)
    first, third = model.explain(image, targets=[(FIRST, "a"), (THIRD, "b")])
    assert min(share_in(first, FIRST), share_in(third, THIRD)) > 0.7
    assert (first.score, third.detection.box) == (pytest.approx(confidence(image, 0), abs=1e-4), THIRD)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_image_without_detections(layout, load):
    model = load(with_layout(layout), 'labels = ["a", "b"]')
    found = model.predict(picture())
    assert (found.detections, found.target, found.label, found.score) == ([], None, "", 0)
    assert model.explain(picture(), targets=found.detections) == []
    with pytest.raises(InvalidInput, match=r"finds nothing.*give a Detection"):
        model.explain(picture())


def test_three_hundred_detections(load):
    cells = [(row, column) for row in range(0, 30, 2) for column in range(0, 40, 2)]
    model, image = load(of_bright_cells(), YOLOV8), with_cells((160, 160), cells[:1])
    crowded = with_cells((480, 640), cells)
    found = model.predict(crowded).detections
    assert {each.box for each in found} == {Box.around(16 * r + 8, 16 * c + 8, 16) for r, c in cells}
    with pytest.raises(masklight.LimitExceeded, match="targets × the image's pixels"):
        model.explain(crowded, targets=found)
    results = masklight.explain_scene(model, crowded, masks=20)
    assert sorted(each.box.centre for each in results) == sorted(each.box.centre for each in found)
    assert {round(each.score, 5) for each in results} == {round(model.predict(image).score, 5)}


def test_a_letterbox_maps_boxes_and_saliency_back(load):
    model, small = load(with_layout("yolov8")), picture(0, 2)
    image = small[8:56].repeat(3, axis=0).repeat(3, axis=1)  # the model gets it back with 8 rows of padding each side
    box = Box(3 * 8, 3 * 20, 3 * 8, 3 * 24)
    assert box in [each.box for each in model.predict(image).detections]
    explanation = model.explain(image, target=box)
    assert explanation.saliency.shape == image.shape
    assert share_in(explanation, box) > 0.7


def test_a_missed_object_shows_what_spoke_against_it(load):
    image = picture(2)
    image[32:56, 36:50] = 0
    model = load(with_layout("yolov8"))
    assert model.predict(image).detections == []
    explanation = model.explain(image, target=Detection(THIRD, "1"))
    assert explanation.score == pytest.approx(confidence(image, 2), abs=1e-5)
    assert explanation.saliency[32:56, 36:49].sum() < 0 < explanation.saliency[32:56, 51:56].sum()


@pytest.mark.parametrize("size", ["192,256", "H,W"])
@pytest.mark.parametrize("seed", range(3))
def test_the_default_map_shows_a_mark_far_from_the_box(size, seed, load):
    model = load(of_bright_cells(size, needs_mark=True), YOLOV8)
    assert model.predict(with_cells((192, 256), [(1, 1)])).detections == []
    explanation = model.explain(with_cells((192, 256), [(1, 1)], [(10, 13)]), seed=seed)
    mark = Box(160, 176, 208, 224)
    assert explanation.details == {}
    assert explanation.saliency[mark.slices].sum() > 0.2 * explanation.saliency.clip(0).sum()
    explanation.saliency[:64, :64] = 0
    assert explanation.saliency[mark.slices].max() == explanation.saliency.max()


def test_a_window_is_used_where_it_gives_the_same_score(load):
    model, image = load(of_bright_cells(), YOLOV8), with_cells((192, 256), [(5, 6)])
    windowed, whole = model.explain(image), model.explain(image, windows=False)
    window, box = Box(**windowed.details["window"]), Box(80, 96, 96, 112)
    assert max(window.size) <= 64
    assert (share_in(windowed, window), windowed.score, whole.details) == (pytest.approx(1), whole.score, {})
    assert min(share_in(windowed, box), share_in(whole, box)) > 0.7


def test_d_rise_is_its_papers_formula(load):
    model, image = load(with_layout("yolov5")), picture(0, 2)
    options = {"masks": 60, "grid": 6, "estimator": "paper"}
    explanation = model.explain(image, target=THIRD, method="d-rise", **options)
    masks = rise_masks(METHODS["d-rise"].options(**options).draw_masks(inputs_of(model, image)))
    # Objectness is 1 and the classes are apart, so the cosine is 1 however faint the box is.
    np.testing.assert_allclose(explanation.saliency, masks.mean(axis=0) / 0.5, rtol=1e-3)

    model = load(with_layout("yolov8"))  # without objectness, the highest class score stands for it
    explanation = model.explain(image, target=THIRD, method="d-rise", **options)
    weights = [confidence(image * mask, 2) for mask in masks]
    np.testing.assert_allclose(explanation.saliency, np.tensordot(weights, masks, 1) / 60 / 0.5, rtol=1e-3)


@pytest.mark.parametrize("method", ["d-rise", "d-mfpp", "rise", "occlusion", "lime"])
def test_one_set_of_forwards_serves_all_detections(method, load):
    model, image = load(with_layout("yolov8")), picture(0, 2)
    together = model.explain(image, targets=[FIRST, THIRD], method=method, masks=400)
    alone = model.explain(image, target=THIRD, method=method, masks=400)
    np.testing.assert_allclose(together[1].saliency, alone.saliency, atol=1e-6)
    assert together[1].forwards == alone.forwards
    assert alone.saliency[THIRD.slices].max() == alone.saliency.max()


def test_streams_budgets_and_error_bars(load):
    model, image = load(with_layout("yolov8")), picture(0, 2)
    *previews, last = model.explain_stream(image, targets=[FIRST, THIRD], standard_error=True)
    np.testing.assert_allclose(last[0].saliency, model.explain(image, targets=[FIRST, THIRD])[0].saliency, atol=1e-7)
    assert previews[0][0].forwards < last[0].forwards
    assert 0 < last[0].standard_error[FIRST.slices].mean() < last[0].saliency[FIRST.slices].mean()
    assert model.explain(image, method="d-rise", grid=6, min_stability=0.8).stability >= 0.8


def test_stability_tells_how_well_a_rerun_agrees():
    model, (scene, _) = masklight.load(DETECTOR, device="cpu"), simulate_scene(192, 4, np.random.default_rng(5))
    found = model.predict(scene).detections
    first, second = (model.explain(scene, targets=found, seed=seed) for seed in (1, 2))
    agreement = np.mean([correlation(a.saliency, b.saliency) for a, b in zip(first, second, strict=True)])
    assert np.mean([each.stability for each in first]) == pytest.approx(agreement, abs=0.1)


def test_evaluate_scores_a_detections_map(load):
    model, image = load(with_layout("yolov8")), picture(0, 2)
    on_box, elsewhere = np.zeros((2, 64, 64))
    on_box[THIRD.slices] = elsewhere[FIRST.slices] = 1
    scored = model.compare(image, maps={"on": on_box, "off": elsewhere}, methods=["auto"], target=THIRD)
    assert [each.pointing_hit for each in scored.values()] == [True, False, True]
    assert scored["on"].deletion_curve[[0, -1]] == pytest.approx(
        [confidence(image, 2), confidence(0 * image, 2)], abs=1e-4
    )
    assert min(scored["on"].overall, scored["auto"].overall) > scored["off"].overall + 0.3


def test_a_function_and_a_module_detect_as_the_graph_does(load):
    graph, image = with_layout("boxes-scores"), picture(0, 2)
    session = ort.InferenceSession(graph.SerializeToString(), providers=["CPUExecutionProvider"])
    keys = {"size": (64, 64), "channels": "gray", "detector": "boxes-scores"}

    def outputs(images):
        return dict(zip(["boxes", "scores"], session.run(None, {"x": np.asarray(images)}), strict=True))

    expected = load(graph).explain(image, target=THIRD)
    np.testing.assert_allclose(
        masklight.load(outputs, **keys).explain(image, target=THIRD).saliency, expected.saliency, atol=1e-5
    )
    torch = pytest.importorskip("torch")

    class AsTorchvision(torch.nn.Module):
        def forward(self, images):
            boxes, scores = (torch.from_numpy(each) for each in outputs(images.contiguous()).values())
            return [
                {"boxes": 64 * box[[0, 2]], "scores": score[[0, 2], [0, 1]], "labels": torch.tensor([0, 1])}
                for box, score in zip(boxes, scores, strict=True)
            ]

    module = masklight.load(AsTorchvision(), **keys | {"detector": "end-to-end"})
    assert correlation(module.explain(image, target=THIRD).saliency, expected.saliency) > 0.99


def test_a_server_answers_as_the_library_does(tmp_path, start_server):
    local, image = masklight.load(graphs.save(with_layout("yolox"), tmp_path / "net.onnx"), device="cpu"), picture(0, 2)
    with Client(start_server(tmp_path).address) as client:
        served = client.model("net")
        found = served.predict(image).detections
        assert found == local.predict(image).detections
        assert served.predict(picture()).target is None
        for there, here in zip(*(each.explain(image, targets=found) for each in (served, local)), strict=True):
            np.testing.assert_allclose(there.saliency, here.saliency, atol=1e-6)
            assert there.detection == here.detection


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.explain(picture(0), method="c-rise"), "use auto, d-rise or d-mfpp"),
        (lambda model: model.explain(picture(0), method="grad-cam"), "detector"),
        (lambda model: model.explain(picture(0), target=1), "finds no 1"),
        (lambda model: model.explain(picture(0), target=Box(70, 80, 0, 9)), "lies outside"),
        (lambda model: masklight.audit(model, [picture(0)], out="unused"), "detector"),
    ],
)
def test_what_a_detector_cannot_do_is_refused(call, message, load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInput, match=message):
        call(load(with_layout("yolov8")))


def test_a_wrong_layout_and_a_box_for_a_classifier_are_refused(load, simulated, tank):
    with pytest.raises(ModelError, match="detector"):
        load(with_layout("yolov5"), YOLOV8)
    with pytest.raises(InvalidInput, match="give the box as the window"):
        simulated.explain(tank.pixels, target=FIRST)


def test_inspect_lists_and_draws_the_detections(tmp_path):
    path = graphs.save(with_layout("yolov5"), tmp_path / "net.onnx")
    np.save(tmp_path / "image.npy", picture(2))
    printed = command(f"inspect {path} {tmp_path}/image.npy --out {tmp_path}/boxes.png")
    assert 'detector = "yolov5"' in printed
    assert f"{THIRD}\n1 detection" in printed
    assert Image.open(tmp_path / "boxes.png").width > 500
    (drawn,) = masklight.load(path).predict(picture(2), window=Box(4, 68, 0, 64)).plot().axes[0].patches
    np.testing.assert_allclose(drawn.get_bbox().extents, EDGES[2])  # in the window's pixels

    path.with_suffix(".toml").write_text(command(f"inspect {path} --toml"))
    assert masklight.load(path).predict(picture(2)).detections[0].box == THIRD


@pytest.mark.parametrize("name", ["yolox_nano", "ultraface_rfb320", "mstar_detector"])
def test_published_detectors_give_the_boxes_of_a_plain_decoding(name, data):
    (path,) = data.glob(f"*/{name}.onnx")
    images = [np.asarray(Image.open(each).convert("RGB")) for each in sorted((data / "voc/JPEGImages").iterdir())[:12]]
    decode, keys = plain_decoding.yolox, {}
    if name == "ultraface_rfb320":
        decode, keys = plain_decoding.ultraface, {"fit": "resize", "scale": 255, "mean": 127, "std": 128}
    if name == "mstar_detector":
        script, rng = runpy.run_path(str(path.with_name("scenes.py"))), np.random.default_rng(0)
        pool, decode = script["chips"]("test", 100), plain_decoding.yolov8
        images = [(255 * script["scene"](pool, 320, 4, rng)[0]).astype(np.uint8) for _ in range(3)]
    model = masklight.load(path, device="cpu", **keys)
    found, expected = (
        np.vstack(each) for each in ([rows(model.predict(i)) for i in images], [decode(path, i) for i in images])
    )
    assert len(expected) >= 5
    np.testing.assert_allclose(found, expected, atol=0.01)
