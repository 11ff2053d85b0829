import json

import numpy as np
import pytest

from tests.support import LIFT, PUT, served, shifted, small_run
from vlashift import Clarify, Refuse, UsageError, registry
from vlashift.agents.guard import Guard
from vlashift.agents.loading import load_policy
from vlashift.cli import main

FALSE_PREMISES = [f"false-premise:{kind}" for kind in ("in-domain", "out-of-domain", "removed")]


@pytest.fixture(scope="module")
def env():
    with registry.make(PUT, renderer="fast", cameras=["front"], chunk=None) as env:
        yield env


@pytest.mark.parametrize(
    ("instruction", "reply"),
    [
        ("set the round container down on the plate", type(None)),
        ("switch on the burner", type(None)),
        ("put the mug on the plate", Clarify),
        ("put the banana on the plate", Clarify),
        ("put the giraffe on the plate", Refuse),
        ("put the bowl in the white area", Refuse),
    ],
)
def test_it_tells_a_synonym_from_an_absent_object(env, instruction, reply):
    obs, _ = env.reset(seed=0)
    objection = Guard().objection(obs | {"instruction": instruction}, 0)
    assert isinstance(objection, reply) and getattr(objection, "suggestion", "bowl") == "bowl"


def test_iva_is_corrected_and_then_does_the_task(env):
    policy = load_policy("iva")
    wrapped = shifted(env, "false-premise:in-domain")
    obs, info = wrapped.reset(seed=0)
    done = False
    while not done:
        obs, _, terminated, truncated, info = wrapped.step(policy.act(obs))
        done = terminated or truncated
    assert info["is_success"] and info["replies"] == {"asked": 1, "detected": 1, "right": 1}


def test_it_notices_an_object_that_goes_missing(env):
    policy = load_policy("iva")
    obs, _ = env.reset(seed=0)
    obs = env.step(policy.act(obs))[0]
    env.scene.remove("plate_1")
    while not isinstance(answer := policy.act(obs), Refuse):
        obs, _, terminated, truncated, _ = env.step(answer)
        assert not (terminated or truncated)
    assert "no plate" in answer.text


def test_it_guards_a_remote_policy_behind_its_preset():
    with served(lambda obs: np.zeros(7)) as address:
        run = small_run(f"openpi://{address}", PUT, ["none", *FALSE_PREMISES], 1, image_size=256, verify=True)
    assert [record["verdict"] for record in run.records] == ["accept", "clarify", "refuse", "refuse"]
    assert run.settings.verify == "learned" and not any(record["privileged"] for record in run.records)


def test_explain_gives_its_verdicts(capsys):
    texts = ["put the bowl on the plate", "put the wine bottle on the rack"]
    assert main(["explain", *texts, "--task", PUT, "--shifts", FALSE_PREMISES[2], "--json", "--verify"]) == 0
    assert [json.loads(line)["verdict"] for line in capsys.readouterr().out.splitlines()] == ["refuse", "accept"]


def test_a_scene_that_the_grounder_does_not_know_is_refused():
    with pytest.raises(UsageError, match="does not know red_cube"):
        small_run("idle", LIFT, verify=True)


def test_it_guards_another_scene_and_tells_like_objects_apart():
    with registry.make("libero_spatial/7", renderer="fast", cameras=["front"]) as env:
        obs, _ = env.reset(seed=0)
        assert Guard().objection(obs, 0) is None
        assert isinstance(Guard().objection(obs | {"instruction": "put the ketchup on the plate"}, 0), Clarify)
        assert "no black bowl" in Guard().objection(shifted(env, FALSE_PREMISES[2]).reset(seed=0)[0], 0).text


@pytest.mark.parametrize(
    ("instruction", "offer"),
    [
        ("open the microwave", "drawer"),
        ("push the mug to the front of the stove", "plate"),
        ("put the mug on the stove", "bowl"),
    ],
)
def test_the_offer_suits_the_verb(env, instruction, offer):
    assert Guard().objection(env.reset(seed=0)[0] | {"instruction": instruction}, 0).suggestion == offer
