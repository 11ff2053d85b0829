"""LIBERO's predicates, with every name looked up once. They give stock's answers, at a fraction of its cost.

They run after every control step, when the physics has pushed NumPy's code out of the processor's cache. So they read
plain floats, through memory views of MuJoCo's arrays.
"""

import math
from collections.abc import Callable
from typing import Any

from vlashift.core.task import Goal
from vlashift.envs.mujoco.simulator import Simulator

UP_HEIGHT = 1.0
"""`Up` holds from this height above the floor, in metres."""
MAX_OFFSET_ON_OBJECT = 0.03
"""One object is on another only if their origins are closer than this, in metres and seen from above."""
MAX_HEIGHT_ON_REGION = 0.10
MAX_DEPTH_ON_REGION = 0.005
"""An object is on a region if its origin is no further than these above and below the region's top, in metres."""
MAX_DEPTH_IN_REGION = 0.01
"""An object may lie this many metres below a region, and still be in it."""

Test = Callable[[], bool]


def make_test(simulator: Simulator, goal: Goal) -> Test:
    """Return a function that says whether LIBERO's predicate for a goal holds at present."""
    if goal.skill == "lift":
        position = _origin(simulator, goal.object)
        return lambda: position[2] >= UP_HEIGHT
    if goal.target is None:
        return _joint_test(simulator, goal)
    if goal.target not in simulator.stock.object_sites_dict:
        return _on_object_test(simulator, goal.object, goal.target)
    make = _in_region_test if goal.relation == "in" else _on_region_test
    return make(simulator, goal.object, goal.target)


def make_burner_update(simulator: Simulator, stove: str) -> Callable[[], None]:
    """Return a function that shows a stove's red burner if its knob is on, and hides it if not."""
    model = simulator.stock.get_object(stove)
    threshold = min(model.object_properties["articulation"]["default_turnon_ranges"])
    angle = memoryview(simulator.data.joint(model.joints[0]).qpos)
    colour: Any = memoryview(simulator.model.site(f"{stove}_burner").rgba)

    def update() -> None:
        """Flip the burner's opacity as stock does, if it disagrees with the knob."""
        if (colour[3] > 0) != (angle[0] >= threshold):
            colour[3] = 1 - colour[3]

    return update


def joint_rule(simulator: Simulator, goal: Goal) -> Callable[[float], bool]:
    """Return the method of LIBERO's own object that says whether one joint's value meets a goal."""
    owner = simulator.stock.get_object(simulator.task.owner(goal.object))
    return getattr(owner, goal.skill if goal.skill.startswith("turn") else f"is_{goal.skill}")


def _joint_test(simulator: Simulator, goal: Goal) -> Test:
    """Test `Open` and `TurnOn`, for which any joint will do, or `Close` and `TurnOff`, which need them all."""
    is_met = joint_rule(simulator, goal)
    values = [memoryview(simulator.data.joint(joint).qpos) for joint in simulator.stock.get_object(goal.object).joints]
    combine = any if goal.skill in ("open", "turn_on") else all
    return lambda: combine([is_met(value[0]) for value in values])


def _on_object_test(simulator: Simulator, name: str, support: str) -> Test:
    """Test that an object touches another, with its origin over the other's."""
    position = _origin(simulator, name)
    support_position = _origin(simulator, support)
    are_touching = _contact_test(simulator, name, support)

    def is_on() -> bool:
        """Return whether the object is on its support."""
        x, y, z = position
        support_x, support_y, support_z = support_position
        return support_z <= z and math.hypot(x - support_x, y - support_y) < MAX_OFFSET_ON_OBJECT and are_touching()

    return is_on


def _on_region_test(simulator: Simulator, name: str, region: str) -> Test:
    """Test that an object's origin is just over a region, and that it touches the region's owner if it has one."""
    position = _origin(simulator, name)
    site = simulator.data.site(region)
    centre = memoryview(site.xpos)
    rotation = memoryview(site.xmat)
    stock_region = simulator.stock.object_sites_dict[region]
    half_x, half_y, half_z = map(float, stock_region.size)
    owner = stock_region.parent_name
    are_touching = _contact_test(simulator, name, owner) if owner else None

    def is_on() -> bool:
        """Return whether the object is on the region."""
        x, y, z = position
        centre_x, centre_y, centre_z = centre
        # LIBERO turns the offset by the site's rotation, where the inverse would be right.
        x, y, z = _rotate(rotation, x - centre_x, y - centre_y, z - centre_z)
        is_over = abs(x) < half_x and abs(y) < half_y
        is_at_height = half_z - MAX_DEPTH_ON_REGION < z < half_z + MAX_HEIGHT_ON_REGION
        return is_over and is_at_height and (are_touching is None or are_touching())

    return is_on


def _in_region_test(simulator: Simulator, name: str, region: str) -> Test:
    """Test that an object's origin is inside a box around a region."""
    position = _origin(simulator, name)
    site = simulator.data.site(region)
    centre = memoryview(site.xpos)
    rotation = memoryview(site.xmat)
    half_size = [float(value) for value in simulator.stock.object_sites_dict[region].size]

    def is_in() -> bool:
        """Return whether the object is in the region."""
        x, y, z = position
        centre_x, centre_y, centre_z = centre
        # LIBERO turns the half sizes as if they were a vector, and takes the result for an upright box.
        half_x, half_y, half_z = map(abs, _rotate(rotation, *half_size))
        return (
            centre_x - half_x < x < centre_x + half_x
            and centre_y - half_y < y < centre_y + half_y
            and centre_z - half_z - MAX_DEPTH_IN_REGION < z < centre_z + half_z
        )

    return is_in


def _contact_test(simulator: Simulator, name: str, other: str) -> Test:
    """Test whether the collision geoms of two objects touch."""
    mask, other_mask = (simulator.geom_mask(simulator.stock.get_object(each)) for each in (name, other))
    return lambda: simulator.in_contact(mask, other_mask)


def _origin(simulator: Simulator, name: str) -> Any:
    """Return a live view of the world position of an object's root body."""
    return memoryview(simulator.data.body(simulator.root_body(name)).xpos)


def _rotate(matrix: Any, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Multiply a vector by a matrix that is given row by row."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = matrix
    return xx * x + xy * y + xz * z, yx * x + yy * y + yz * z, zx * x + zy * y + zz * z
