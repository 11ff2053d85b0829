"""The contact sheet: a grid of a task's first frame under each condition, with its instruction."""

import math
import textwrap
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from vlashift import registry
from vlashift.core.condition import Condition
from vlashift.core.errors import UnsupportedTask
from vlashift.registry import ConditionLike

TOUR = (
    "none", "background:warm", "background:texture", "color:1", "light", "camera", "noise:fog", "robot-pose", "layout",
    "region-goal", "paraphrase", "false-premise:in-domain", "false-premise:out-of-domain", "false-premise:removed",
    "instruction:swapped", "blind", "distractor", "robot:ur5e",
)  # fmt: skip
"""One condition of each kind, which `vlashift show` draws by default."""
MAX_COLUMNS = 6
TITLE_COLOR = "#1f5fa8"

# These lengths are in pixels.
IMAGE_SIZE = 256
GAP = 8
CAPTION_HEIGHT = 76


def write_contact_sheet(
    tasks: Sequence[str], conditions: Sequence[ConditionLike], out: Path, seed: int = 0, **options: Any
) -> None:
    """Draw each task under each condition, and save them as one picture.

    Args:
        tasks: The tasks to draw.
        conditions: The conditions. One that does not apply to a task gets a blank tile that says why.
        out: The picture's file, whose suffix chooses the format.
        seed: The episode's seed.
        **options: Options of the environment, such as `renderer` and `assets`.
    """
    parsed_conditions = [registry.parse_condition(condition) for condition in conditions]
    tiles = []
    for task in tasks:
        with closing(registry.make(task, cameras=["front"], image_size=IMAGE_SIZE, **options)) as base:
            tiles += [_draw_tile(base, condition, seed) for condition in parsed_conditions]
    sheet = _arrange_in_grid(tiles, columns=min(MAX_COLUMNS, len(conditions)))
    out.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(out)


def _draw_tile(base: Any, condition: Condition, seed: int) -> Image.Image:
    """Draw the first frame of an unshifted environment under a condition, with a caption below it."""
    tile = Image.new("RGB", (IMAGE_SIZE + GAP, IMAGE_SIZE + CAPTION_HEIGHT), "white")
    try:
        obs, info = registry.apply_shifts(base, condition).reset(seed=seed)
        tile.paste(Image.fromarray(obs["image"]))
        caption = f"invalid: {info['invalid']}" if info["invalid"] else obs["instruction"]
    except UnsupportedTask as error:
        _, _, reason = str(error).partition(": ")
        caption = f"does not apply: {reason}"
    caption = textwrap.fill(caption, width=42, max_lines=3)
    draw = ImageDraw.Draw(tile)
    draw.text((0, IMAGE_SIZE + 2), str(condition), TITLE_COLOR, ImageFont.load_default(size=15))
    draw.multiline_text((0, IMAGE_SIZE + 21), caption, "black", ImageFont.load_default(size=12))
    return tile


def _arrange_in_grid(tiles: list[Image.Image], columns: int) -> Image.Image:
    """Paste tiles of one size into a sheet, row by row."""
    width, height = tiles[0].size
    rows = math.ceil(len(tiles) / columns)
    sheet = Image.new("RGB", (GAP + columns * width, GAP + rows * height), "white")
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        sheet.paste(tile, (GAP + column * width, GAP + row * height))
    return sheet
