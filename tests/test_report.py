"""The audit's report, in a real browser."""

import itertools
import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

import masklight
from masklight.auditing.records import Outcome, Records
from masklight_cli.demo.samples import FLAWED_MODEL, save_data_set, save_model, save_samples
from tests import graphs, marked
from tests.helpers import command, program

MARKUP = "<img src=x onerror=alert(1)>\"'&"
A4_WIDTH = 680  # CSS pixels, within the margins


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    model, _ = save_samples(folder)
    save_data_set(folder, 16)
    model.with_suffix(".toml").write_text(f"labels = ['tank', 'truck', 'carrier', '''{MARKUP}''']")
    (folder / "chips/launcher").rename(folder / "chips" / MARKUP)
    shutil.copy(folder / "truck.png", folder / "chips/tank" / f"{MARKUP}.png")
    (folder / "chips/tank" / f"bad{MARKUP}.png").touch()
    command(f"audit {folder}/chips --model {model} --masks 12 -o steps=2 -o neutral_steps=2 --out {folder}/out")
    return shutil.move(folder / "out/report.html", tmp_path_factory.mktemp("alone") / "report.html")


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    """Without labels or maps."""
    folder = tmp_path_factory.mktemp("flawed")
    save_data_set(folder, 16, flawed=True)
    chips = [path.read_bytes() for path in sorted(folder.glob("chips/*/*"))]
    return masklight.audit(masklight.load(save_model(FLAWED_MODEL, folder)), chips, out=folder / "out", maps=False).out


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Of 100 classes with long names, and with copies of its records up to 25,000."""
    folder, labels = tmp_path_factory.mktemp("large"), [f"infantry_fighting_vehicle_{n}" * 2 for n in range(100)]
    images, classes = marked.chips(100, 2)
    manifest = marked.save(folder, images, [labels[each] for each in classes], site=["</script>", "b"] * 100)
    model = masklight.load(graphs.save(marked.model(100), folder / "model.onnx", f"labels = {labels}"))
    out = masklight.audit(model, manifest, out=folder / "out", maps=False).out
    with Records(out / "audit.sqlite") as records:
        stored = [
            (each, records.thumbnail(each.name), records.without_vehicle(each.name).tobytes()) for each in records
        ]
        for number, (record, *blobs) in zip(range(24_800), itertools.cycle(stored), strict=False):
            records.add(Outcome(replace(record, name=f"</script>/{number}.png"), {}, *blobs))
    return masklight.report(out, group_by="site").out


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser, request):
    page, problems = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on("request", lambda request: request.url.startswith(("data:", "file:")) or problems.append(request.url))

    def go_to(name):
        path = request.getfixturevalue(name)
        page.goto((path if path.is_file() else path / "report.html").as_uri())
        return page

    yield go_to
    page.close()
    assert problems == []


def shown(page, attribute):
    return [card.get_attribute(f"data-{attribute}") for card in page.locator("#gallery article").all()]


def test_it_opens_with_the_verdict_and_names_stay_text(visit):
    page = visit("passed")
    assert (
        page.locator("#verdict").inner_text().startswith("Passed\n\nNo class depends on its background.\n\nNext step.")
    )
    assert page.locator("#classes th", has_text=MARKUP).count() == 1
    assert page.locator("#failed li").inner_text() == f"tank/bad{MARKUP}.png: image: the file is empty"
    assert page.locator("#confusion tr", has_text="tank").last.locator("td").all_inner_texts() == ["", "", "16", "1"]
    assert page.evaluate("[...document.querySelectorAll('#means img')].map(image => image.naturalWidth)") == [96] * 4
    expect(page.locator("#about")).to_contain_text("/chips, audited on 20")
    expect(page.locator("#settings")).to_contain_text("fill = ground")


def test_the_class_of_empty_chips_does_not_look_guilty(visit):
    page = visit("passed")
    usual = page.locator("#empty b").inner_text()
    expect(page.locator("#emptied tr", has_text=usual)).to_contain_text("its usual guess")
    page.select_option("#order", "clutter")
    assert max(map(float, shown(page, "clutter"))) < 0.2


def test_a_failure_shows_its_cause_also_without_labels(visit):
    page = visit("failed")
    assert page.locator("#reason").inner_text() == "The model recognises truck by the background."
    expect(page.locator(".finding")).to_contain_text("The cause lies in one place")
    assert page.locator(".finding figcaption").all_inner_texts()[1:3] == ["called truck", "what flipped it"]
    expect(page.locator("main")).to_contain_text("No image has a label")
    assert page.locator("#misclassified").count() == 0


def test_the_gallery_filters_apart_from_its_order(visit):
    page = visit("passed")
    for order in ("clutter", "unstable", "swayed", "doubt"):
        page.select_option("#order", order)
        values = list(map(float, shown(page, order)))
        assert (len(values), values) == (24, sorted(values, reverse=True))
    page.click("#more")
    assert page.locator("#count").inner_text() == "Showing 48 of 65 images."
    page.select_option("#class", MARKUP)
    assert shown(page, "class") == [MARKUP] * 16
    page.select_option("#class", "")
    page.check("#misclassified")
    captions = ["image", "for truck", "for tank, the truth, versus the prediction"]
    assert page.locator("#gallery figcaption").all_inner_texts() == captions
    assert (shown(page, "name"), page.locator("#gallery svg path").count()) == ([f"tank/{MARKUP}.png"], 3)


@pytest.mark.parametrize("leave", ["to another page", "by reloading"])
def test_the_menus_and_the_gallery_agree_after_back(leave, visit):
    page = visit("passed")
    page.select_option("#class", "truck")
    page.select_option("#order", "name")
    page.fill("#find", "00")
    if leave == "by reloading":
        page.reload()
    else:
        visit("failed").go_back()
    assert [page.input_value(each) for each in ("#class", "#order", "#find")] == ["truck", "name", "00"]
    assert shown(page, "name") == [f"truck/{number:03}.png" for number in range(10)]


def test_the_keyboard_finds_and_enlarges_a_chip(visit):
    page = visit("passed")
    page.focus("#find")
    page.keyboard.type("CARRIER/007")
    page.keyboard.press("Enter")
    for key in ["Tab"] * 4 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("dialog b")).to_have_text("carrier/007.png")
    small, large = (page.locator(f"{place} img").first.bounding_box()["width"] for place in ("#gallery", "dialog"))
    page.keyboard.press("Escape")
    assert (large > 3 * small, page.locator("dialog").is_visible()) == (True, False)
    expect(page.locator("#gallery button").first).to_be_focused()


@pytest.mark.parametrize("report", ["passed", "failed", "large"])
def test_on_a_phone_only_tables_scroll_sideways_and_their_names_stay(report, visit):
    page = visit(report)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("#classes").evaluate(
        "table => (table.parentNode.scrollLeft = 9999, table.parentNode.scrollLeft)"
    )
    name, result = (
        page.locator(f"#classes tbody tr:first-child > :{end}-child").bounding_box() for end in ("first", "last")
    )
    assert 0 <= name["x"] < name["x"] + name["width"] < 180 < result["x"] + result["width"] <= 360


@pytest.mark.parametrize("report", ["passed", "failed", "large"])
def test_on_a4_no_column_is_lost(report, visit):
    page = visit(report)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    edges = page.evaluate(
        "[...document.querySelectorAll('th, td, img')].map(each => each.getBoundingClientRect().right)"
    )
    assert (len(edges) > 100, max(edges) <= A4_WIDTH, page.locator("#controls").is_visible()) == (True, True, False)
    assert page.pdf(prefer_css_page_size=True).count(b"/MediaBox [0 0 59") > 1


def test_a_large_audit_stays_small_explains_each_unclear_class_and_finds_any_image(visit, large):
    page = visit("large")
    assert (page.locator("h2").first.inner_text(), (large / "report.html").stat().st_size < 8e6) == (
        "Not enough evidence",
        True,
    )
    results = page.locator("#classes td.result").all_inner_texts()
    assert (len(results), {text.partition(" backgrounds")[0] for text in results}) == (100, {"unclear: with 2"})
    assert page.locator("#groups tbody th").all_inner_texts() == ["</script>", "b"]
    assert page.locator("#count").inner_text() == "Showing 24 of 600 images."
    page.fill("#find", "/12345.")
    expect(page.locator("#gallery article")).to_contain_text("</script>/12345.png: infantry")
