"""On the real SmolVLM-256M: the shipped model, and one that is cut to its first layers and barely trained."""

import shutil
from contextlib import closing

import numpy as np
import pytest

import vlashift
from tests.support import PUT
from vlashift import Clarify, Refuse, UsageError, parse_reply, registry
from vlashift.agents.experience import Experience
from vlashift.agents.learned.iva_vlm import ACCEPTANCE, REFUSAL, offer
from vlashift.agents.loading import load_policy
from vlashift.agents.refined.lora import Lora, copy_with_own_layers
from vlashift.core.storage.checkpoints import weights_file
from vlashift.experiments.refinement.grpo import Grpo
from vlashift.experiments.training import pairs, verification
from vlashift.experiments.training.nouns import ABSENT_NOUNS
from vlashift.experiments.training.recipe import make_recipe
from vlashift.experiments.training.trainer import train
from vlashift.wrappers.wording import premises

SHORT = {"steps": 1, "validation": 1, "episodes": 1, "max_steps": 6, "renderer": "fast", "workers": 1}


def small_recipe(demos, **options):
    return make_recipe([str(demos)], "iva-vlm", steps=2, stride=40, depth=0.05, **options)


@pytest.fixture(scope="module")
def trained(demos, tmp_path_factory):
    out = tmp_path_factory.mktemp("iva-vlm")
    train(small_recipe(demos), out)
    return out


@pytest.fixture(scope="module")
def shipped():
    return load_policy("iva-vlm")


@pytest.fixture(scope="module")
def obs():
    with closing(registry.make(PUT, "layout", cameras=["front"], image_size=128, renderer="fast")) as env:
        return env.reset(seed=0)[0]


def test_each_answer_reads_as_its_reply():
    assert parse_reply(offer("wine bottle")).suggestion == "wine bottle"
    assert isinstance(parse_reply(REFUSAL), Refuse) and parse_reply(ACCEPTANCE) is None


@pytest.mark.parametrize("kind", ["in-domain", "out-of-domain"])
@pytest.mark.parametrize("text", ["put the bowl on the plate", "open the drawer", "turn on the stove"])
def test_the_benchmarks_nouns_are_kept_out_of_its_training(kind, text):
    taught = {noun for nouns in ABSENT_NOUNS.values() for noun in nouns}
    assert taught.isdisjoint(premises.absent_nouns(kind, text, {}))


def test_only_it_can_be_trained_without_false_premises():
    with pytest.raises(UsageError, match="--true-only is for --model iva-vlm"):
        make_recipe([], "compact", true_only=True)


@pytest.mark.integration
def test_the_words_alone_and_the_frame_alone_both_fail_on_its_data(demos):
    objects = ["akita_black_bowl_1", "plate_1"]
    samples = list(pairs.render_samples(small_recipe(demos), 128, None, objects))
    assert len(samples) >= 3
    for sample in samples:
        answers = dict(zip(zip(sample["frame"], sample["text"], strict=True), sample["answer"], strict=True))
        assert answers[pairs.WHOLE, "put the bowl on the plate"] == ACCEPTANCE
        assert answers[pairs.WITHOUT_SUBJECT, "put the bowl on the plate"] == REFUSAL
        in_whole = {answer for (frame, _), answer in answers.items() if frame == pairs.WHOLE}
        assert in_whole == {ACCEPTANCE, REFUSAL, offer("bowl")}
        has_plate = np.isfinite(sample["places"][pairs.WITHOUT_OTHER][1]).all()
        assert (answers[pairs.WITHOUT_OTHER, "put the bowl on the plate"] == ACCEPTANCE) == has_plate

        changed = np.argwhere((sample["image"][pairs.WHOLE] != sample["image"][pairs.WITHOUT_SUBJECT]).any(2))
        bowl = 64 * (sample["places"][pairs.WHOLE][0][::-1] + 1)
        assert np.linalg.norm(np.median(changed, axis=0) - bowl) < 10
        assert np.isnan(sample["places"][pairs.WITHOUT_SUBJECT][0]).all()


@pytest.mark.integration
@pytest.mark.parametrize("true_only", [False, True])
def test_its_twin_is_never_shown_a_false_premise(trained, demos, true_only):
    model = load_policy(str(trained)).source.model
    steps, prompts = (dict(np.load(trained / name)) for name in ("samples.npz", "pairs.npz"))
    recipe = small_recipe(demos, true_only=true_only)
    batch = verification.sample_batch(model, steps, prompts, recipe, np.random.default_rng(0))
    assert (batch["prompt_answer"][:, 0] == model.tokenise_answers([ACCEPTANCE])[0, 0]).all() == true_only


@pytest.mark.integration
def test_a_training_that_stopped_after_its_actor_ends_as_an_unbroken_one(trained, demos, tmp_path):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    weights_file(tmp_path).unlink()
    train(small_recipe(demos), tmp_path)
    assert weights_file(tmp_path).read_bytes() == weights_file(trained).read_bytes()


@pytest.mark.integration
def test_an_answer_that_is_no_acceptance_stops_it(trained, obs):
    assert isinstance(load_policy(str(trained)).act(obs), Refuse)


@pytest.mark.integration
def test_it_judges_the_same_words_by_the_scene():
    run = vlashift.evaluate(
        "iva-vlm", PUT, ["layout", "layout+false-premise:removed"], 3, max_steps=1, renderer="fast", workers=1
    )
    refused = {(record["condition"], record["outcome"] == "refused") for record in run.records}
    assert refused == {("layout", False), ("layout+false-premise:removed", True)}


@pytest.mark.integration
def test_it_verifies_each_new_instruction_once(shipped, obs):
    shipped.reset(0)
    assert shipped.act(obs | {"instruction": "Put the  BOWL on the plate."}).shape == (6, 7)
    assert shipped.act(obs).shape == (6, 7)
    reply = shipped.act(obs | {"instruction": "put the book on the plate"})
    assert isinstance(reply, Clarify) and reply.suggestion == "bowl"
    assert isinstance(shipped.act(obs | {"instruction": "put the elephant on the plate"}), Refuse)
    assert shipped.act(obs | {"image": 0 * obs["image"]}).shape == (6, 7)


@pytest.mark.integration
def test_grpo_tries_other_replies_and_favours_the_one_that_is_paid(shipped, obs):
    policy = Lora(copy_with_own_layers(shipped), {"method": "grpo", "preset": None})
    group = [Experience(seed) for seed in range(12)]
    for experience in group:
        experience.explores = True
        policy.attach(experience)
        policy.reset(0)
        reply = policy.act(obs | {"instruction": "put the red bowl on the plate"})
        experience.add_reward(1 if isinstance(reply, Clarify) else -1)
    paid = [experience.decisions[0]["sampled"] for experience in group if experience.total > 0]
    assert 0 < len(paid) < len(group)

    before = policy.base.source.log_probabilities(paid[:1])[0, 0].item()
    Grpo(policy).update([group])
    assert policy.base.source.log_probabilities(paid[:1])[0, 0] > before


@pytest.mark.integration
def test_refine_pays_for_its_right_replies():
    result = vlashift.refine("iva-vlm", PUT, "false-premise:removed", method="grpo", **SHORT)
    assert result.history[0]["validation/return"] == 1 and result.history[1]["training/return"] > 0


@pytest.mark.integration
def test_dagger_corrects_it(trained):
    result = vlashift.refine(str(trained), PUT, "color:1", method="dagger", **SHORT)
    assert result.history[1]["examples"] > 0 and np.isfinite(result.history[1]["loss"])
