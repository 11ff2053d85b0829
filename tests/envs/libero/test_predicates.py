"""Our tests of goals, beside LIBERO's own, with the objects thrown about near every target."""

from collections import Counter

import mujoco
import numpy as np
import pytest

from tests.support import PUT
from vlashift import Goal, registry
from vlashift.core.policy import HOLD_STILL
from vlashift.envs.libero.inventory import STOCK_KINDS
from vlashift.envs.libero.tasks import UNARY_SKILLS


def every_predicate(env):
    """Each predicate that a task file could set in this scene, as LIBERO writes it and as a goal."""
    task = env.task
    regions = list(env.scene.simulator.stock.object_sites_dict)
    for name, scene_object in task.things.items():
        facts = STOCK_KINDS[scene_object.kind]
        drawers = [f"{name}_{drawer}" for drawer in facts.drawers if f"{name}_{drawer}" in regions]
        for predicate in facts.predicates:
            yield from (([predicate, part], Goal(UNARY_SKILLS[predicate], part)) for part in (name, *drawers))
        if scene_object.movable:
            yield ["up", name], Goal("lift", name)
            for relation, targets in (("on", [*task.things, *regions]), ("in", regions)):
                for target in targets:
                    if task.owner(target) != name:
                        yield [relation, name, target], Goal("put", name, target, relation)


def compare(env, tries):
    env.reset(seed=0)
    model, data, scene = env.model, env.data, env.scene
    stock = scene.simulator.stock
    rng = np.random.default_rng(0)
    start = data.qpos.copy()
    joints = np.flatnonzero(model.jnt_limited)[9:]
    seen = Counter()
    for predicate, goal in [pair for pair in every_predicate(env) for _ in range(tries)]:
        data.qpos[:] = start
        low, high = model.jnt_range[joints].T
        data.qpos[model.jnt_qposadr[joints]] = low + (high - low) * rng.choice([0, 1, rng.random()], len(joints))
        if env.task.things.get(goal.object) and env.task.things[goal.object].movable:
            scene.move(goal.object, np.zeros(3))
            offset = scene.position(goal.target or goal.object) - scene.position(goal.object)
            scene.move(goal.object, offset + rng.normal(0, rng.choice([0.01, 0.05, 0.15]), 3), rng.uniform(0, 6))
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        expected = bool(stock._eval_predicate(predicate))
        assert scene.holds(goal) is expected, predicate
        assert scene.is_success() is bool(stock._check_success())
        seen[predicate[0], expected] += 1
    env.reset(seed=0)
    return seen


def test_each_predicate_gives_liberos_answer(base):
    seen = compare(base, tries=4)
    assert all(seen[name, answer] for name in ("on", "in", "open", "close") for answer in (True, False))


@pytest.mark.parametrize(
    "task",
    [
        pytest.param(task, marks=pytest.mark.integration if task == PUT else pytest.mark.slow)
        for task in (PUT, "libero_object/0", "libero_10/0", "libero_10/5", "libero_10/9", "libero_90/40")
    ],
)
def test_each_predicate_gives_liberos_answer_in_each_scene(task):
    seen = compare(registry.make(task, cameras=[]), tries=30)
    assert all(seen[name, not answer] for name, answer in list(seen) if name != "up" or task == PUT)


def test_the_burner_shows_as_in_stock(base):
    base.reset(seed=0)
    burner = base.model.site("flat_stove_1_burner").rgba
    for angle in (0, 0.6, 1, 0.4, 0.6):
        base.data.joint("flat_stove_1_button").qpos = angle
        base.step(HOLD_STILL)
        ours = burner.copy()
        base.scene.simulator.stock._post_process()
        assert (ours == burner).all() and (ours[3] > 0) == (angle > 0.5)
