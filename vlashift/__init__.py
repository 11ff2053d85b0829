"""Find where a vision-language-action policy breaks, and mend it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from vlashift.core.box import Box
from vlashift.core.errors import SimulationError, UsageError, VlashiftError
from vlashift.core.policy import Observation, Policy, Trainable
from vlashift.core.replies import Clarify, Refuse, parse_reply
from vlashift.core.scene import Build, Look, Scene
from vlashift.core.spaces import Instruction
from vlashift.core.task import Goal, SceneObject, Task
from vlashift.experiments.evaluation import evaluate
from vlashift.experiments.refinement import refine
from vlashift.experiments.search import search

if TYPE_CHECKING:
    from vlashift.envs.objects import register_object
    from vlashift.experiments.refinement.result import Refinement
    from vlashift.experiments.results.run import Run
    from vlashift.experiments.search.result import Search
    from vlashift.vector import make_sb3_vec, make_vec

__version__ = "0.2.0"
__all__ = [
    "Box",
    "Build",
    "Clarify",
    "Goal",
    "Instruction",
    "Look",
    "Observation",
    "Policy",
    "Refinement",
    "Refuse",
    "Run",
    "Scene",
    "SceneObject",
    "Search",
    "SimulationError",
    "Task",
    "Trainable",
    "UsageError",
    "VlashiftError",
    "evaluate",
    "make_sb3_vec",
    "make_vec",
    "parse_reply",
    "refine",
    "register_object",
    "search",
]

gymnasium.register(
    "vlashift/Libero-v0", "vlashift.registry:make_libero", kwargs={"task": "libero_goal/put_the_bowl_on_the_plate"}
)
gymnasium.register("vlashift/Robosuite-v0", "vlashift.registry:make_robosuite", kwargs={"task": "robosuite/Lift"})
gymnasium.register("vlashift/RLBench-v0", "vlashift.registry:make_rlbench", kwargs={"task": "rlbench/open_drawer"})

_LAZY_MODULES = {
    "Refinement": "vlashift.experiments.refinement.result",
    "Run": "vlashift.experiments.results.run",
    "Search": "vlashift.experiments.search.result",
    "make_sb3_vec": "vlashift.vector",
    "make_vec": "vlashift.vector",
    "register_object": "vlashift.envs.objects",
}


def __getattr__(name: str) -> Any:
    """Load the larger parts on first use, so that importing the package stays quick."""
    if name in _LAZY_MODULES:
        return getattr(import_module(_LAZY_MODULES[name]), name)
    if name == "wrappers":
        return import_module("vlashift.wrappers")
    raise AttributeError(f"module 'vlashift' has no attribute {name!r}")
