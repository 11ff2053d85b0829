import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from tests.support import LIFT, PUT, run_python
from vlashift import UsageError, registry
from vlashift.core.policy import ACTION_SIZES
from vlashift.envs import libero
from vlashift.experiments.bench.shared import reach_and_grasp


@pytest.fixture(scope="module")
def other():
    with closing(registry.make(PUT, cameras=[])) as env:
        yield env


def read(simulator):
    data = simulator.data
    arrays = (data.qpos, data.qvel, data.xpos, data.site_xpos, data.geom_xmat, data.contact.geom, data.contact.dist)
    observed = (simulator.observed_state(), simulator.observed_joints, simulator.observed_qpos)
    return [array.tobytes() for array in (*arrays, *observed)]


def play(simulator, actions):
    readings = [read(simulator)]
    for action in actions:
        simulator.step(action)
        readings.append(read(simulator))
    return readings


@pytest.mark.parametrize("control", ACTION_SIZES)
def test_a_snapshot_in_contact_goes_on_alike_here_and_in_another_simulator(base, other, control):
    base.reset(seed=1)
    simulator = base.scene.simulator
    for action in reach_and_grasp(base, 48, seed=1):
        simulator.step(action)
        if any(base.scene.touching("hand", name) for name in base.scene.things):
            break
    assert any(base.scene.touching("hand", name) for name in base.scene.things)
    actions = np.random.default_rng(0).uniform(-1, 1, (8, ACTION_SIZES[control]))
    # This action keeps the goal orientation that the one before it set.
    actions[2, 3:6] = 0
    simulator.set_control(control)
    play(simulator, actions[:2])
    snapshot = simulator.snapshot()
    expected = play(simulator, actions[2:])

    other.reset(seed=1)
    for target in (simulator, simulator, other.scene.simulator):
        target.restore(snapshot if target is simulator else pickle.loads(pickle.dumps(snapshot)))
        assert play(target, actions[2:]) == expected


def test_a_vector_starts_as_the_stored_state_of_its_number_does(other):
    simulator = other.scene.simulator
    simulator.reset(3, 7)
    expected = read(simulator)
    simulator.reset(3, libero.load_start_states(other.task.id)[7])
    assert read(simulator) == expected


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state[:-1], "vector of 79 numbers"),
        (lambda state: state[None], "vector of 79 numbers"),
        (lambda state: np.array(["a"] * len(state)), "vector of 79 numbers"),
        (lambda state: np.append(state[:-1], np.nan), "nan at index 78"),
        (lambda state: np.append(state[:-1], 1e12), "at index 78"),
    ],
)
def test_an_unfit_vector_is_refused(other, spoil, message):
    with pytest.raises(UsageError, match=message):
        other.scene.simulator.reset(0, spoil(libero.load_start_states(other.task.id)[0]))


def test_threads_build_reset_and_step_as_one_would_and_leave_the_global_generator_alone():
    def episodes(first_seed):
        with registry.make(LIFT, cameras=[]) as env:
            readings = []
            for seed in range(first_seed, first_seed + 5):
                env.reset(seed=seed)
                readings += play(env.scene.simulator, np.random.default_rng(seed).uniform(-1, 1, (2, 7)))
            return readings

    first_seeds = range(0, 20, 5)
    np.random.seed(1)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(episodes, first_seeds)) == list(map(episodes, first_seeds))
    assert np.random.random() == np.random.RandomState(1).random()


@pytest.mark.integration
def test_another_process_goes_on_from_a_snapshot_with_the_cached_step(other, tmp_path):
    other.reset(seed=2)
    simulator = other.scene.simulator
    play(simulator, np.full((3, 7), 0.4))
    (tmp_path / "snapshot").write_bytes(pickle.dumps(simulator.snapshot()))
    code = f"""
import pickle, numpy as np
from vlashift import registry
from vlashift.envs.mujoco.stepping.loop import run_steps
env = registry.make({PUT!r}, cameras=[])
env.reset(seed=2)
env.scene.simulator.restore(pickle.load(open({str(tmp_path / "snapshot")!r}, "rb")))
env.step(np.zeros(7))
print(len(run_steps.stats.cache_misses), env.data.qpos.tobytes().hex())
"""
    simulator.step(np.zeros(7))
    assert run_python(code).stdout.split() == ["0", other.data.qpos.tobytes().hex()]
