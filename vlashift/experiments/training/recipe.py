from dataclasses import dataclass, field, replace
from typing import Any

from vlashift.core.errors import UsageError, check_choice, check_integer
from vlashift.core.policy import PUBLISHED

SMALL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
_DEFAULTS: dict[str, dict[str, Any]] = {
    "compact": {"steps": 6000, "batch": 128, "learning_rate": 2e-3, "stride": 4},
    "vlm": {"steps": 12_500, "batch": 1, "learning_rate": 5e-4, "stride": 8, "base": SMALL_VLM},
    "iva": {"steps": 600, "batch": 2, "learning_rate": 1e-3, "stride": 4, "base": SMALL_VLM},
    "grounder": {"steps": 8000, "batch": 8, "learning_rate": 4e-3, "stride": 25},
    "yolo": {"steps": 2000, "batch": 8, "learning_rate": 1e-3, "stride": 25},
}


@dataclass(frozen=True)
class Recipe:
    """All that decides a training run."""

    model: str
    """compact, vlm or iva for a policy; grounder or yolo for a grounder."""
    data: list[str]
    observe: str = "abstract"
    """What a policy sees: abstract states, or raw pixels and text."""
    shifts: list[str] = field(default_factory=lambda: ["none"])
    """The conditions that demonstrations are drawn under, in turn."""
    stride: int = 1
    """One frame is drawn in this many steps."""
    steps: int = 1
    batch: int = 1
    learning_rate: float = 1e-3
    precision: str = "fp32"
    seed: int = 0
    base: str | None = None
    """The pretrained VLM."""
    textures: str = PUBLISHED

    @classmethod
    def of(cls, model: str, **given: Any) -> "Recipe":
        """What is None takes the model's default."""
        model = check_choice("model", model, _DEFAULTS)
        given = {key: value for key, value in given.items() if value is not None}
        if "base" in given and model not in ("vlm", "iva"):
            raise UsageError("--base is for --model vlm or iva")
        if "observe" in given and model not in ("compact", "vlm"):
            raise UsageError("--observe is for --model compact or vlm")
        it = cls(model, **(_DEFAULTS[model] | given))
        for name, least, most in (("stride", 1, 1000), ("steps", 1, 10**9), ("batch", 1, 10**5), ("seed", 0, 2**32)):
            check_integer(name, getattr(it, name), least, most)
        if not 0 < it.learning_rate <= 1:
            raise UsageError(f"the learning rate must be above 0 and at most 1, not {it.learning_rate}")
        precision = check_choice("precision", it.precision, ("fp32", "bf16"))
        return replace(it, observe=check_choice("observation", it.observe, ("abstract", "raw")), precision=precision)
