"""The first frame of a task under each condition, with its instruction."""

import textwrap
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from vlashift import registry
from vlashift.core.condition import Condition
from vlashift.core.errors import UnsupportedTask

TOUR = (
    "none", "background:warm", "background:texture", "color:1", "light", "camera", "noise:fog", "robot-pose", "layout",
    "region-goal", "paraphrase", "false-premise:in-domain", "false-premise:out-of-domain", "false-premise:removed",
    "instruction:swapped", "blind", "distractor", "robot:ur5e",
)  # fmt: skip
SIDE, COLUMNS, GAP, CAPTION = 256, 6, 8, 76


def write_contact_sheet(
    tasks: Sequence[str], conditions: Sequence[str], out: Path, seed: int = 0, **options: Any
) -> None:
    """`options` are those of the environment."""
    parsed = [registry.parse_condition(condition) for condition in conditions]
    tiles = []
    for task in tasks:
        with closing(registry.make(task, cameras=["front"], image_size=SIDE, **options)) as base:
            tiles += [_tile(base, condition, seed) for condition in parsed]
    columns, (width, height) = min(COLUMNS, len(parsed)), tiles[0].size
    sheet = Image.new("RGB", (GAP + columns * width, GAP + -(-len(tiles) // columns) * height), "white")
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (GAP + index % columns * width, GAP + index // columns * height))
    out.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(out)


def _tile(base: Any, condition: Condition, seed: int) -> Image.Image:
    tile = Image.new("RGB", (SIDE + GAP, SIDE + CAPTION), "white")
    try:
        obs, info = registry.apply_shifts(base, condition).reset(seed=seed)
        tile.paste(Image.fromarray(obs["image"]))
        words = f"invalid: {info['invalid']}" if info["invalid"] else obs["instruction"]
    except UnsupportedTask as refusal:
        words = "does not apply: " + str(refusal).partition(": ")[2]
    draw = ImageDraw.Draw(tile)
    draw.text((0, SIDE + 2), str(condition), "#1f5fa8", ImageFont.load_default(15))
    draw.multiline_text((0, SIDE + 21), textwrap.fill(words, 42, max_lines=3), "black", ImageFont.load_default(12))
    return tile
