"""A contact sheet: each detection's chip beside its map, under its number, class and score."""

import contextlib
import functools
import importlib.util
import math
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from masklight.core.arrays import Size
from masklight.images.box import widened, within
from masklight.scenes.grid import Grid
from masklight.scenes.sites import Explained
from masklight_api import Box, Explanation
from masklight_api.colours import overlay
from masklight_api.text import printable

SIDE, LINE, GAP = 144, 17, 10  # pixels: of a picture, of a line of text, and between cells
CELL = (2 * SIDE + GAP, SIDE + 2 * LINE + GAP)
MOST_CELLS, LETTERS_A_LINE = 300, 42
STRONG = 0.3  # of a map's peak; a detection's picture reaches as far as such evidence does
KEY = "Red is evidence for the class, blue against it. Each map is scaled to its own peak."


@contextlib.contextmanager
def writing_sheet(path: Path, size: Size, grid: Grid) -> Iterator[Callable[[Explained], None]]:
    cells: list[Image.Image | None] = []
    yield lambda explained: cells.append(_cell(explained, len(cells) + 1) if len(cells) < MOST_CELLS else None)
    drawn = [cell for cell in cells if cell]
    columns = max(2, math.ceil(math.sqrt(len(drawn) * CELL[1] / CELL[0])))
    sheet = Image.new("RGB", (columns * CELL[0] + GAP, math.ceil(len(drawn) / columns) * CELL[1] + 3 * LINE), "white")
    count = f"Detections: {len(cells):,}" + (f", of which the first {len(drawn)} are shown" * (len(drawn) < len(cells)))
    for line, text in enumerate((count, KEY)):
        ImageDraw.Draw(sheet).text((GAP, GAP // 2 + line * LINE), text, "black", _font())
    for index, cell in enumerate(drawn):
        sheet.paste(cell, (GAP + index % columns * CELL[0], 3 * LINE + index // columns * CELL[1]))
    sheet.save(path, "PNG", compress_level=1)


def _cell(explained: Explained, number: int) -> Image.Image:
    result, cell = explained.result, Image.new("RGB", (CELL[0] - GAP, CELL[1] - GAP), "white")
    if explained.explanation and result.window and result.box:
        for index, picture in enumerate(_pictures(explained.explanation, result.window)):
            cell.paste(picture, (index * SIDE, 2 * LINE))
        verdict = f"stability {result.stability:.2f}" if result.informative else "uninformative"
        row, column = result.box.centre
        lines = [
            f"{number}. {printable(str(result.label)):.28}: {result.score:.3f}",
            f"row {row}, column {column}; {verdict}",
        ]
    else:
        lines = textwrap.wrap(
            printable(f"{number}. Failed. {result.name}: {result.error}"), LETTERS_A_LINE, max_lines=10
        )
    for line, text in enumerate(lines):
        ImageDraw.Draw(cell).text((0, line * LINE), text, "firebrick" if result.error else "black", _font())
    return cell


def _pictures(explanation: Explanation, window: Box) -> tuple[Image.Image, Image.Image]:
    """The chip, and the same under its map."""
    assert explanation.backdrop
    saliency, part = explanation.saliency, explanation.seen
    if explanation.detection:
        box = within(widened(explanation.detection.box, 0.5), window)
        rows, columns = np.nonzero(np.abs(saliency) > STRONG * np.abs(saliency).max())
        rows, columns = (
            np.append(rows, [box.row_start, box.row_stop - 1]),
            np.append(columns, [box.column_start, box.column_stop - 1]),
        )
        part = Box(int(rows.min()), int(rows.max()) + 1, int(columns.min()), int(columns.max()) + 1)
    height, width = (max(1, round(side * (SIDE - 2) / max(part.size))) for side in part.size)

    def fitted(picture: Image.Image) -> Image.Image:
        across, down = picture.width / window.size[1], picture.height / window.size[0]
        bounds = (
            part.column_start * across,
            part.row_start * down,
            min(picture.width, part.column_stop * across),
            min(picture.height, part.row_stop * down),
        )
        return picture.resize((width, height), Image.Resampling.BOX, bounds)

    chip = fitted(Image.fromarray(explanation.backdrop.picture))
    colours = Image.fromarray((255 * overlay(np.asarray(fitted(Image.fromarray(saliency))))).astype(np.uint8))
    return chip, Image.alpha_composite(chip.convert("L").convert("RGBA"), colours)


@functools.cache
def _font() -> ImageFont.FreeTypeFont:
    """Matplotlib's has far more letters than Pillow's own. Importing it would take half a second."""
    package = importlib.util.find_spec("matplotlib")
    assert package
    return ImageFont.truetype(Path(str(package.origin)).with_name("mpl-data") / "fonts/ttf/DejaVuSans.ttf", 12)
