"""Our search for contacts gives the bits of MuJoCo's own."""

import mujoco
import numpy as np
import pytest
from numba import njit

from tests.support import LIFT
from vlashift import registry
from vlashift.envs.mujoco.data_state import load_data, save_data
from vlashift.envs.mujoco.stepping.first_half import step1
from vlashift.envs.mujoco.stepping.pair_table import PairTable

CONTACT_FIELDS = ("geom", "dist", "pos", "frame", "dim", "friction", "solref", "solimp", "includemargin")


def read(data):
    return [data.qpos.tobytes(), *(getattr(data.contact, field).tobytes() for field in CONTACT_FIELDS)]


def check_steps(env, actions):
    """Replay each step's torques through `mj_step`, and return the pairs of bodies that touched."""
    simulator = env.unwrapped.scene.simulator
    model = simulator.model
    plain = mujoco.MjData(model)
    touched = set()
    for action in actions:
        load_data(model, plain, save_data(model, simulator.data))
        simulator.step(action)
        for plain.ctrl in simulator.substep_controls:
            mujoco.mj_step(model, plain)
        assert read(simulator.data) == read(plain)
        touched |= set(map(tuple, model.geom_bodyid[plain.contact.geom].tolist()))
    return touched


def barge(env, seed, steps):
    """Yield actions that drive the hand, at full speed, into one object after another."""
    scene = env.unwrapped.scene
    rng = np.random.default_rng(seed)
    for step in range(steps):
        if step % 25 == 0:
            name = rng.choice(list(scene.things))
        move = 30 * (scene.position(name) - scene.position("hand"))
        yield np.append(move, np.zeros(4)) + rng.uniform(-1, 1, 7)


def test_an_arm_that_barges_into_things(base):
    base.reset(seed=0)
    at_rest = check_steps(base, np.zeros((1, 7)))
    assert len(check_steps(base, barge(base, seed=1, steps=50)) - at_rest) > 2


def set_friction(model, cube):
    model.geom_friction[cube] = (2, 0.1, 0.01)


def set_margin(model, cube):
    model.geom_margin[cube] = model.body_margin[model.geom_bodyid[cube]] = 0.002


def stop_colliding(model, cube):
    model.geom_contype[cube] = model.geom_conaffinity[cube] = 0


def override_contacts(model, cube):
    model.opt.enableflags |= mujoco.mjtEnableBit.mjENBL_OVERRIDE
    model.opt.o_margin = 0.01


def disable_contacts(model, cube):
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT


@pytest.mark.parametrize("edit", [set_friction, set_margin, stop_colliding, override_contacts, disable_contacts])
def test_an_edit_to_the_model_takes_effect_at_the_next_step(edit):
    with registry.make(LIFT, cameras=[]) as env:
        env.reset(seed=0)
        edit(env.model, env.model.geom("cube_g0").id)
        check_steps(env, np.zeros((2, 7)))


def random_scene(rng):
    """Return a heap of bodies with every kind of geom and of contact parameter, over a plane that may be tilted."""

    def numbers(low, high, count=3):
        return " ".join(map(str, rng.uniform(low, high, count)))

    def geom():
        kind = rng.choice(["box", "sphere", "capsule", "cylinder", "ellipsoid", "mesh"])
        shape = 'mesh="rock"' if kind == "mesh" else f'size="{numbers(0.02, 0.05)}"'
        return (
            f'<geom type="{kind}" {shape} pos="{numbers(-0.05, 0.05)}" euler="{numbers(0, 360)}" '
            f'priority="{rng.choice([0, 0, 1])}" condim="{rng.choice([1, 3, 4, 6])}" solmix="{rng.choice([0, 1, 3])}" '
            f'friction="{numbers(0.01, 1)}" solref="{rng.choice(["0.02 1", "0.01 0.7", "-900 -90"])}" '
            f'solimp="{numbers(0.8, 0.95, 2)} 0.001" margin="{rng.choice([0, 0.003])}" gap="{rng.choice([0, 0.001])}" '
            f'contype="{rng.choice([1, 2])}" conaffinity="{rng.choice([1, 3])}"/>'
        )

    bodies = [
        f'<body name="b{body}" pos="{numbers(-0.05, 0.05, 2)} {0.15 + 0.15 * body}"><freejoint/>{geom()}{geom()}'
        f'<body><joint damping="0.01"/>{geom()}</body></body>'
        for body in range(5)
    ]
    return mujoco.MjModel.from_xml_string(f"""
        <mujoco>
          <asset><mesh name="rock" vertex="{numbers(-0.05, 0.05, 36)}"/></asset>
          <worldbody>
            <geom type="plane" size="1 1 1" euler="{rng.choice([0, 5])} 0 0" conaffinity="3"/>{geom()}{"".join(bodies)}
          </worldbody>
          <contact><exclude body1="b0" body2="b1"/></contact>
        </mujoco>""")


@pytest.mark.integration
def test_heaps_of_random_bodies():
    compiled_step1 = njit(lambda model, data, search: step1(model, data, search))
    for seed in range(20):
        model = random_scene(np.random.default_rng(seed))
        ours = mujoco.MjData(model)
        plain = mujoco.MjData(model)
        table = PairTable(model, ours)
        search, is_supported = table.current()
        for _ in range(500):
            compiled_step1(model._address, ours._address, search)
            mujoco.mj_step2(model, ours)
            mujoco.mj_step(model, plain)
            assert read(ours) == read(plain)
        assert is_supported and search.explicit_count[0] > 3


@pytest.mark.integration
@pytest.mark.parametrize("shift", ["robot:ur5e", "distractor"])
def test_other_arms_and_objects(shift):
    with registry.make("robosuite/Stack", shift, cameras=[]) as env:
        env.reset(seed=0)
        assert len(check_steps(env, barge(env, seed=0, steps=50))) > 3


@pytest.mark.slow
@pytest.mark.parametrize("task", [f"libero_90/{number}" for number in range(0, 90, 3)])
def test_the_scenes_of_libero(task):
    with registry.make(task, cameras=[]) as env:
        env.reset(seed=0)
        assert check_steps(env, barge(env, seed=0, steps=100))
