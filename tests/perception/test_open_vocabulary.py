"""Planning and tracking for an open vocabulary. The simulator's masks stand in for a detector's."""

import numpy as np
import pytest

from tests.support import PUT
from vlashift import Refuse, registry
from vlashift.agents.expert import Expert
from vlashift.language.references import objects_named_by
from vlashift.perception.abstraction import Abstractor
from vlashift.perception.detections import NO_FINGERTIPS, Detections
from vlashift.perception.verification import Verifier

BOWL = "akita_black_bowl_1"


class TrueMasks:
    labels = None

    def __init__(self, scene):
        self.scene = scene
        self.asked = []

    def find(self, image, phrases=()):
        self.asked += phrases
        names = {phrase: objects_named_by(phrase, self.scene.things) for phrase in phrases}
        masks = {phrase: sum(self.scene.masks("front", found).values()) > 0 for phrase, found in names.items() if found}
        return Detections(masks, NO_FINGERTIPS)


@pytest.fixture(scope="module")
def env():
    with registry.make(PUT, renderer="fast", cameras=["front"]) as env:
        yield env


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_each_phrase_is_found_once_and_then_followed(env):
    obs, _ = env.reset(seed=0)
    grounder = TrueMasks(env.scene)
    abstractor = Abstractor(grounder, obs["instruction"])
    first_mask = env.scene.masks()[BOWL]
    expert = Expert()
    expert.bind(env)
    expert.reset(0)
    while iou(env.scene.masks()[BOWL], first_mask) > 0:
        abstractor.update(obs["image"])
        obs = env.step(expert.act(obs))[0]
    assert grounder.asked == ["bowl", "plate"]
    assert iou(abstractor.moves[0].object.mask, env.scene.masks()[BOWL]) > 0.4


@pytest.mark.parametrize("task", ["libero_spatial/1", "libero_spatial/6", "libero_spatial/8"])
def test_a_landmark_tells_like_objects_apart(task):
    with registry.make(task, renderer="fast", cameras=["front"]) as env:
        obs, _ = env.reset(seed=0)
        abstractor = Abstractor(TrueMasks(env.scene), obs["instruction"])
        abstractor.update(obs["image"])
        assert iou(abstractor.moves[0].object.mask, env.scene.masks()[BOWL]) > 0.9


@pytest.mark.parametrize(
    "instruction",
    [
        "please put the elephant on the plate",
        "the bowl belongs in the basket",
        "put the bowl next to the mug on the plate",
        "blorp",
    ],
)
def test_what_is_not_found_or_not_understood_is_refused_and_moves_nothing(env, instruction):
    image = env.reset(seed=0)[0]["image"]
    assert isinstance(Verifier(TrueMasks(env.scene), ()).objection(image, instruction, 0), Refuse)
    abstractor = Abstractor(TrueMasks(env.scene), instruction)
    abstractor.update(image)
    assert abstractor.moves == [] and not np.any(abstractor.abstract_state(0)[0][..., :2])


def test_an_object_that_is_taken_away_is_missed_in_the_end(env):
    obs, _ = env.reset(seed=0)
    verifier = Verifier(TrueMasks(env.scene), ())
    assert verifier.objection(obs["image"], obs["instruction"], 0) is None
    env.scene.remove(BOWL)
    obs = env.step(np.zeros(7))[0]
    assert "no bowl" in verifier.objection(obs["image"], obs["instruction"], 100).text
