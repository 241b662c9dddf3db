"""The audit's report, in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from masklight_cli.demo.samples import save_data_set, save_samples
from tests.helpers import command, program

MARKUP = "<img src=x onerror=alert(1)>\"'&"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    model, _ = save_samples(folder)
    save_data_set(folder, 15)
    model.with_suffix(".toml").write_text(f"labels = ['tank', 'truck', 'carrier', '''{MARKUP}''']")
    (folder / "chips/launcher").rename(folder / "chips" / MARKUP)
    shutil.copy(folder / "truck.png", folder / "chips/tank" / f"{MARKUP}.png")
    (folder / "chips/tank" / f"bad{MARKUP}.png").touch()
    command(f"audit {folder}/chips --model {model} --masks 12 -o steps=2 --out {folder}/out")
    return shutil.move(folder / "out/report.html", tmp_path_factory.mktemp("alone") / "report.html")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser, report):
    page, problems = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(problem))
    page.on(
        "request", lambda request: request.url.startswith(("data:", report.as_uri())) or problems.append(request.url)
    )
    page.goto(report.as_uri())
    yield page
    page.close()
    assert problems == []


def test_it_opens_with_the_verdict_and_names_stay_text(page):
    assert page.locator("h2").first.inner_text() == "The model needs the vehicle."
    assert page.locator("#classes th", has_text=MARKUP).count() == 1
    assert page.locator("li").inner_text() == f"tank/bad{MARKUP}.png: image: the file is empty"
    assert page.locator("#confusion tr", has_text="tank").last.locator("td").all_inner_texts() == ["", "", "15", "1"]
    assert page.evaluate("[...document.querySelectorAll('#means img')].map(image => image.naturalWidth)") == [96] * 4


def test_the_gallery_sorts_and_filters(page):
    def shown(attribute):
        return [card.get_attribute(f"data-{attribute}") for card in page.locator("article").all()]

    for order in ("clutter", "unstable"):
        page.select_option("#order", order)
        values = list(map(float, shown(order)))
        assert (len(values), values) == (24, sorted(values, reverse=True))
    page.click("#more")
    assert page.locator("#count").inner_text() == "48 of 61"
    page.select_option("#class", MARKUP)
    assert shown("class") == [MARKUP] * 15
    page.select_option("#order", "misclassified")
    page.select_option("#class", "")
    assert page.locator("article figcaption").all_inner_texts() == [
        "image",
        "for truck",
        "for tank, the truth, versus the prediction",
    ]
    assert page.locator("article b").inner_text() == f"tank/{MARKUP}.png"


@pytest.mark.parametrize("width", [360, 1400])
def test_the_page_never_scrolls_sideways(width, page):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
