"""What a training is asked to do. The command line reads this quickly, so it imports nothing large."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vlashift.core.errors import UsageError, check_choice, check_integer
from vlashift.core.policy import PUBLISHED_TEXTURES

SMALL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
_MODEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "compact": {"steps": 6000, "batch": 128, "learning_rate": 2e-3, "stride": 4, "base": None},
    "points": {"steps": 8000, "batch": 256, "learning_rate": 2e-3, "stride": 3, "base": None},
    "vlm": {"steps": 12_500, "batch": 1, "learning_rate": 5e-4, "stride": 8, "base": SMALL_VLM},
    "absvla-vlm": {"steps": 300, "batch": 8, "learning_rate": 5e-4, "stride": 8, "base": SMALL_VLM, "depth": 0.25},
    "iva-vlm": {"steps": 1200, "batch": 2, "learning_rate": 8e-4, "stride": 10, "base": SMALL_VLM, "depth": 0.25},
    "iva": {"steps": 600, "batch": 2, "learning_rate": 1e-3, "stride": 4, "base": SMALL_VLM},
    "grounder": {"steps": 8000, "batch": 8, "learning_rate": 4e-3, "stride": 25, "base": None},
    "yolo": {"steps": 2000, "batch": 8, "learning_rate": 1e-3, "stride": 25, "base": None},
}


@dataclass(frozen=True)
class Recipe:
    """All that decides a training's result, as `recipe.json` stores it. `make_recipe` describes the fields."""

    model: str
    data: list[str]
    observe: str
    shifts: list[str]
    stride: int
    steps: int
    batch: int
    learning_rate: float
    precision: str
    seed: int
    base: str | None
    textures: str = PUBLISHED_TEXTURES
    width: int | None = None
    init: str | None = None
    corrections: int | None = None
    depth: float | None = None
    true_only: bool | None = None


def make_recipe(
    data: Sequence[str],
    model: str = "compact",
    *,
    observe: str | None = None,
    shifts: Sequence[str] = ("none",),
    stride: int | None = None,
    steps: int | None = None,
    batch: int | None = None,
    learning_rate: float | None = None,
    precision: str = "fp32",
    seed: int = 0,
    base: str | None = None,
    width: int | None = None,
    init: str | None = None,
    corrections: int | None = None,
    depth: float | None = None,
    true_only: bool = False,
) -> Recipe:
    """Check a training's options, and fill in the model's own defaults.

    Args:
        data: Demonstration files, or folders of them.
        model: compact, points, absvla-vlm, iva-vlm, vlm or iva for a policy, or grounder or yolo for a grounder.
        observe: What a policy sees: abstract states, which is the default, or raw pixels and text, as IVA's do.
        shifts: The conditions that the demonstrations are drawn under, in turn.
        stride: One frame is drawn in this many steps. The default depends on the model.
        steps: The number of optimiser steps. The default depends on the model.
        batch: The number of samples in a step. The default depends on the model.
        learning_rate: The peak learning rate. The default depends on the model.
        precision: fp32, or bf16 where the processor has it.
        seed: The seed of the weights and the batches.
        base: The pretrained VLM, as a folder or a name on Hugging Face. The default is SmolVLM-256M. For points
            from raw pixels it is the grounder whose features they have, by default the shipped one.
        width: The channels at a grounder's finest level. The default is 32, which is enough for one scene.
        init: A points policy whose weights to start from, such as absvla or a folder, named as for eval.
        corrections: The number of episodes of each task in which that policy and the privileged expert take turns.
            The expert's turns are learned with the demonstrations.
        depth: The share of its base's layers that absvla-vlm or iva-vlm keeps. The default of 0.25 suits a CPU.
        true_only: Whether iva-vlm is trained with no false premises, as a baseline.
    """
    model = check_choice("model", model, _MODEL_DEFAULTS)
    is_vlm = model in ("absvla-vlm", "iva-vlm", "vlm", "iva")
    if base is not None and not is_vlm and (model, str(observe).lower()) != ("points", "raw"):
        raise UsageError("--base is for --model vlm, absvla-vlm, iva-vlm or iva, or for points with --observe raw")
    if observe is not None and model not in ("compact", "points", "absvla-vlm", "vlm"):
        raise UsageError("--observe is for --model compact, points, absvla-vlm or vlm")
    if depth is not None and ("depth" not in _MODEL_DEFAULTS[model] or not 0 < depth <= 1):
        raise UsageError("--depth is for --model absvla-vlm or iva-vlm, and is above 0 and at most 1")
    if true_only and model != "iva-vlm":
        raise UsageError("--true-only is for --model iva-vlm")
    if model == "iva-vlm":
        observe = "raw"
    if width is not None and model != "grounder":
        raise UsageError("--width is for --model grounder")
    if init is not None and (model != "points" or base is not None):
        raise UsageError("--init is for --model points, and takes the place of --base")
    if corrections is not None and init is None:
        raise UsageError("--corrections needs --init, the policy to correct")
    given: dict[str, Any] = {
        "stride": stride,
        "steps": steps,
        "batch": batch,
        "learning_rate": learning_rate,
        "base": base,
        "depth": depth,
    }
    values: dict[str, Any] = _MODEL_DEFAULTS[model] | {
        name: value for name, value in given.items() if value is not None
    }
    if not 0 < values["learning_rate"] <= 1:
        raise UsageError(f"the learning rate must be above 0 and at most 1, not {learning_rate}")
    return Recipe(
        model=model,
        data=list(data),
        observe=check_choice("observation", "abstract" if observe is None else observe, ("abstract", "raw")),
        shifts=list(shifts),
        stride=check_integer("stride", values["stride"], 1, 1000),
        steps=check_integer("steps", values["steps"], 1, 10**9),
        batch=check_integer("batch", values["batch"], 1, 10**5),
        learning_rate=values["learning_rate"],
        precision=check_choice("precision", precision, ("fp32", "bf16")),
        seed=check_integer("seed", seed, 0, 2**32),
        base=values["base"],
        width=None if width is None else check_integer("width", width, 8, 512),
        init=init,
        corrections=None if corrections is None else check_integer("corrections", corrections, 1, 10**4),
        depth=values.get("depth"),
        true_only=true_only or None,
    )
