"""A program that was written against a release keeps working. `surface.py` wrote the stored file, run on 0.1.0."""

import json

import gymnasium as gym
import numpy as np
import pytest

from tests import surface
from tests.support import ROOT
from vlashift.wrappers import SceneShift

RELEASED = json.loads((ROOT / "tests/stored/surface-0.1.0.json").read_text())


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_every_flag_is_still_there(command):
    assert set(RELEASED["flags"][command]) <= set(surface.flags(command))


def test_every_call_still_binds_with_the_same_defaults():
    present = surface.signatures()
    for name, released in RELEASED["signatures"].items():
        assert name in present
        # A parameter that was required may since have got a default.
        required = {parameter[0] for parameter in released if parameter[2] is None}
        present[name] = [[key, kind, None if key in required else default] for key, kind, default in present[name]]
        positional = [parameter for parameter in released if parameter[1] == "POSITIONAL_OR_KEYWORD"]
        assert present[name][: len(positional)] == positional, name
        assert all(parameter in present[name] for parameter in released), name
        added = [parameter for parameter in present[name] if parameter not in released]
        assert all(default is not None or kind.startswith("VAR_") for _, kind, default in added), name


@pytest.mark.parametrize("env_id", RELEASED["specs"])
def test_a_saved_spec_builds_the_same_episode(env_id):
    saved = RELEASED["specs"][env_id]
    with gym.make(gym.envs.registration.EnvSpec.from_json(saved["spec"])) as env:
        obs, info = env.reset(seed=3)
    assert obs["instruction"] == saved["instruction"] and set(info["shifts"]) == {
        "layout",
        "light",
        "paraphrase",
        "noise",
    }
    np.testing.assert_allclose(obs["state"], saved["state"], atol=1e-5)


class NudgeAndPaint(SceneShift):
    name = "nudge"

    def __init__(self, env, severity=0.5):
        super().__init__(env, severity=severity)

    def edit(self, scene):
        name = scene.goals[0].object
        assert scene.things[name].movable and scene.things[name].kind == "akita_black_bowl"
        assert scene.workspace.covers(scene.box(name).centre) and scene.task.owner(name) == name
        self.drawn["from"] = scene.position(name).tolist()
        scene.move(name, np.array([0, 0.04 * self.severity, 0]), yaw=self.rng.uniform(0, 0.1))
        scene.look.paint(name, np.array([1.0, 0, 0]), keep_texture=False)
        scene.settle()


def test_a_users_scene_shift_still_reads_and_edits_the_scene(base):
    obs, info = NudgeAndPaint(base).reset(seed=0)
    bowl = base.scene.goals[0].object
    assert base.scene.position(bowl)[1] - info["shifts"]["nudge"]["from"][1] == pytest.approx(0.02, abs=0.003)
    red, green, _ = obs["image"][base.scene.masks()[bowl]].mean(axis=0)
    assert red > 2 * green
