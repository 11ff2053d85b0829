"""Adapts LIBERO's environment class, so that it builds a task that we have read, with the user's own objects."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from vlashift.envs.libero.checks import PLACEMENTS
from vlashift.envs.libero.inventory import ARENAS
from vlashift.envs.libero.stock import import_envs
from vlashift.envs.libero.syntax import Mistake
from vlashift.envs.libero.tasks import LiberoTask
from vlashift.envs.mujoco.stock import import_robosuite
from vlashift.envs.object_models import convert_object, make_robosuite_object

PLACEMENT_ATTEMPTS = 10
SAMPLER_CLEARANCE = 0.01
"""LIBERO starts a movable object this many metres above where it takes the table to be."""
DROP_HEIGHT = 0.002
"""One of the user's movable objects starts this many metres above where the table really is."""
FIXTURE_TOP = 0.02
"""LIBERO drops an object onto a fixture's region from as high as the fixture's top, so the user's claim a low one."""
NO_TURN = np.pi
"""The samplers write (x, y, z, w) where MuJoCo reads (w, x, y, z), so a turn by `NO_TURN - yaw` about x is a yaw."""


class CannotPlace(Mistake):
    """LIBERO found no free place for an object in its region."""


def make_stock_class(task: LiberoTask) -> type:
    """Return a subclass of LIBERO's environment that builds one task, whatever file it is given."""
    stock_class = import_envs().TASK_MAPPING[task.problem.name]

    class OfTask(stock_class):  # type: ignore[misc, valid-type]
        """LIBERO's environment for one task."""

        is_built = False

        def _assert_problem_name(self) -> None:
            """Replace the problem. LIBERO calls this just after it has parsed its file."""
            self.parsed_problem.update(task.problem.as_stock())

        def _load_fixtures_in_arena(self, arena: Any) -> None:
            """Make the fixtures."""
            self.fixtures_dict.update(_make_objects(self, task, are_fixtures=True))

        def _load_objects_in_arena(self, arena: Any) -> None:
            """Make the movable objects."""
            self.objects_dict.update(_make_objects(self, task, are_fixtures=False))

        def _add_placement_initializer(self) -> None:
            """Make the samplers that place the objects."""
            super()._add_placement_initializer()
            _adapt_samplers(self, task)

        def _reset_internal(self) -> None:
            """Lay out the scene. The layout that ends the build is never shown, so it is free to fail."""
            _return_fixtures_to_origin(self)
            with suppress(*() if self.is_built else (CannotPlace,)):
                super()._reset_internal()
            self.is_built = True

    # robosuite files every class under its name.
    del import_robosuite().environments.base.REGISTERED_ENVS["OfTask"]
    OfTask.__name__ = stock_class.__name__
    return OfTask


def _make_objects(env: Any, task: LiberoTask, are_fixtures: bool) -> dict[str, Any]:
    """Make LIBERO's model of each fixture, or of each movable object, by name."""
    objects = {}
    for name, scene_object in task.things.items():
        if scene_object.movable == are_fixtures:
            continue
        if scene_object.kind in task.own_objects:
            objects[name] = _make_own_object(env, task, name)
        else:
            options = {"joints": None} if are_fixtures else {}
            objects[name] = import_envs().objects.get_object_fn(scene_object.kind)(name=name, **options)
    return objects


def _make_own_object(env: Any, task: LiberoTask, name: str) -> Any:
    """Make one of the user's objects, with the attributes that LIBERO's samplers read, set so that it stands right."""
    kind = task.things[name].kind
    is_movable = task.things[name].movable
    bounds = convert_object(task.own_objects[kind]).bounds
    # LIBERO's idea of each table's height is off by centimetres, which its own objects make up for in their offsets.
    assumed_height = env.workspace_offset[2] + (SAMPLER_CLEARANCE if is_movable else env.z_offset)
    wanted_height = ARENAS[task.problem.name].height + (DROP_HEIGHT if is_movable else 0)
    bottom = bounds.low[2] - (wanted_height - assumed_height)
    top = bounds.high[2] if is_movable else FIXTURE_TOP
    model = make_robosuite_object(task.own_objects[kind], name, is_movable, (bottom, top))
    model.category_name = kind
    model.object_properties = {"vis_site_names": {}}
    model.rotation = (NO_TURN, NO_TURN)
    model.rotation_axis = "x"
    return model


def _adapt_samplers(env: Any, task: LiberoTask) -> None:
    """Make each of LIBERO's samplers fail with its object's line, and never wait in a debugger."""
    placements = {entry.arguments[0]: entry for entry in task.problem.init if entry.name in PLACEMENTS}
    for group in (env.placement_initializer, env.conditional_placement_initializer):
        for sampler in group.samplers.values():
            name = sampler.mujoco_objects[0].name
            placement = placements[name]
            # This sampler has a single point to try, and calls `pdb.set_trace` if it finds anything near that point.
            if placement.name == "in":
                sampler.ensure_valid_placement = False
            if task.things[name].kind in task.own_objects and task.things[name].movable:
                # In a region that is narrower than the object, this would scatter the object beyond the region.
                sampler.ensure_object_boundary_in_range = False
                # LIBERO turns only fixtures by a region's angles.
                sampler.rotation = [NO_TURN - yaw for yaw in task.problem.regions[placement.arguments[1]].yaw_rotation]
            cause = f"{name} cannot be placed, since other objects leave no room in {placement.arguments[1]}"
            sampler.sample = partial(_sample_or_blame, sampler.sample, placement.line, cause)


def _sample_or_blame(sample: Callable[..., Any], line: int, cause: str, /, **arguments: Any) -> Any:
    """Run one object's sampler, and turn its failure into a `CannotPlace`."""
    try:
        return sample(**arguments)
    except import_robosuite().utils.RandomizationError:
        raise CannotPlace(line, cause) from None


def _return_fixtures_to_origin(env: Any) -> None:
    """Put the fixtures where a newly built model has them.

    To start an object on or in a fixture, LIBERO adds the world position of the region to the fixture's new position.
    That is right only in a new model, which stock builds at every reset and we do not.
    """
    model = env.sim.model._model
    for fixture in env.fixtures_dict.values():
        body = model.body(fixture.root_body)
        body.pos = np.array(fixture.get_obj().get("pos", "0 0 0").split(), float)
        body.quat = np.array(fixture.get_obj().get("quat", "1 0 0 0").split(), float)
