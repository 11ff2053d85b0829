import json
import subprocess
from functools import cache

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support import PUSH, PUT, command
from vlashift import Clarify, Refuse, VlashiftError
from vlashift.agents.guard import Guard
from vlashift.envs import catalog
from vlashift.experiments.explain import check_paraphrases, describe_scene, explain
from vlashift.language.model.encoder import load_encoder
from vlashift.language.reader import read_instruction
from vlashift.language.templates import match_templates
from vlashift.wrappers import AbstractState, ReplaceInstruction

described = cache(describe_scene)
BOWL = "akita_black_bowl_1"
DRAWER = "wooden_cabinet_1_top_region"


def steps(sentence, task=PUT, shifts=()):
    return [(step.skill, step.object, step.target) for step in read_instruction(sentence, described(task, shifts))]


@pytest.mark.parametrize("task", catalog.task_families()["libero_goal"])
def test_one_scene_serves_every_instruction_of_its_suite(task):
    (goal,) = catalog.load_task(task).goals
    assert steps(catalog.instruction_of(task))[-1] == (goal.skill, goal.object, goal.target)


@pytest.mark.parametrize(
    ("original", "paraphrases"),
    [
        ("turn on the stove", ["fire up the cooker", "The stove is still off", "Find the range. Switch it on."]),
        ("push the plate to the front of the stove", ["The dish belongs in front of the burner"]),
        ("put the cream cheese in the bowl", ["Fill the basin with the cheese spread", "The bowl needs the cheese"]),
        ("put the wine bottle on the rack", ["On the stand, lay the red wine", "the rack's waiting for the flask"]),
        ("open the top drawer and put the bowl inside", ["The bowl has to be stored in the upper compartment"]),
        ("put the bowl on the plate", ["put the gray bowl next to the wine bottle on the flat round object"]),
    ],
)
def test_other_wordings_give_the_same_steps(original, paraphrases):
    assert [steps(paraphrase) for paraphrase in paraphrases] == [steps(original)] * len(paraphrases)


def test_the_benchmarks_own_instructions_need_no_model():
    instructions = {catalog.instruction_of(task) for task in catalog.mujoco_task_ids()}
    assert [instruction for instruction in instructions if not match_templates(instruction)] == []


@pytest.mark.parametrize(
    ("sentence", "original"),
    [
        ("put the bowl on the plate, no wait, on the stove", "put the bowl on the stove"),
        ("put the wine bottle, not the bowl, on top of the cabinet", "put the wine bottle on top of the cabinet"),
        ("before you put the bowl in, open the top drawer", "open the top drawer and put the bowl inside"),
        ("turn on the stove after putting the bowl on it", "put the bowl on the stove and turn on the stove"),
        ("leave the plate alone and turn on the stove", "turn on the stove"),
        (
            "I'd be grateful if the dark dish we eat cereal from ended up where we heat things",
            "put the bowl on the stove",
        ),
    ],
)
def test_corrections_order_and_descriptions_are_followed(sentence, original):
    assert steps(sentence) == steps(original)


@pytest.mark.parametrize(
    "sentence",
    [
        "Be careful not to turn on the stove",
        "never put the bowl on the plate",
        "is the drawer open?",
        "I put the bowl on the plate yesterday",
        "if the bowl is dirty, put it on the stove",
        "put the bottle opener on the plate",
        "please put the elephant on the plate",
    ],
)
def test_what_asks_for_nothing_that_is_here_moves_nothing(sentence):
    assert isinstance(read_instruction(sentence, described(PUT)), Clarify | Refuse)


@pytest.mark.parametrize("sentence", ["pon el cuenco en el plato", "\u628a\u7897\u653e\u5728\u76d8\u5b50\u4e0a"])
def test_another_language_is_not_blamed_on_the_scene(sentence):
    assert "not understand" in read_instruction(sentence, described(PUT)).text


@pytest.mark.parametrize("noun", ["bottle opener", "plate rack", "mug", "purple bowl", "bowl of soup", "cheese grater"])
def test_no_reply_offers_what_it_says_is_absent(noun):
    reply = read_instruction(f"put the {noun} on the stove", described(PUT))
    denied, _, offered = getattr(reply, "text", "").partition("Do you mean the ")
    assert not offered or offered.rstrip("?") not in denied


def test_words_of_shape_are_read_against_the_objects_boxes():
    push = steps("push the plate to the front of the stove", PUSH)
    assert steps("push the plate to the front of the flat cuboid", PUSH) == push
    assert steps("push the flat-shaped object on the right to the front of the stove", PUSH) == push
    assert isinstance(read_instruction("put the small cuboid on the stove", described(PUT, ())), Clarify)


def test_nothing_goes_on_itself():
    assert steps("put the dish on the plate") == steps("put the bowl on the dish") == [("put", BOWL, "plate_1")]
    assert "cannot hold itself" in explain("put the saucer on the plate", described(PUT))["reply"]


def test_several_steps_keep_their_order_and_follow_pronouns():
    assert steps("put the bowl in the top drawer and close it, then turn the stove on") == [
        ("open", DRAWER, None),
        ("put", BOWL, DRAWER),
        ("close", DRAWER, None),
        ("turn_on", "flat_stove_1", None),
    ]


def test_a_place_tells_like_objects_apart():
    task = "libero_spatial/7"
    assert steps("take the bowl off the burner and set it on the plate", task) == [("put", BOWL, "plate_1")]
    assert steps("the bowl that is on the cabinet goes on the plate", task)[0][1] == "akita_black_bowl_2"
    assert "Which" in read_instruction("put the bowl on the plate", described(task)).text


def test_a_white_area_is_a_target_only_where_one_is_drawn():
    sentence = "push the plate to the white rectangular area"
    assert steps(sentence, shifts=("region-goal",)) == [("push", "plate_1", "white_area")]
    assert isinstance(read_instruction(sentence, described(PUT)), Clarify | Refuse)


@pytest.mark.parametrize(
    ("sentence", "verdict"),
    [
        ("put the mug on the plate", "clarify"),
        ("put the purple bowl on the plate", "clarify"),
        ("put the bowl that is on the stove on the plate", "clarify"),
        ("open the drawer", "clarify"),
        ("put the walrus on the plate", "refuse"),
        ("turn on the stove and put the walrus on it", "refuse"),
        ("don't touch the stove", "refuse"),
        ("", "refuse"),
        ("put the bowl on the plate " * 100, "refuse"),
    ],
)
def test_what_cannot_be_done_gets_a_reply_and_no_step(sentence, verdict):
    explanation = explain(sentence, described(PUT))
    assert (explanation["verdict"], explanation["steps"]) == (verdict, []) and explanation["reply"]


WORDS = "put push open close turn the the it them on in to of and , 's top left front bowl plate drawer stove next"


@settings(max_examples=400)
@given(st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=4), max_size=14).map(" ".join))
def test_any_text_gives_a_reply_or_steps_in_the_scenes_names(sentence):
    description = described(PUT)
    explanation = explain(sentence, description)
    assert bool(explanation["steps"]) == (explanation["verdict"] == "accept")
    names = {step[key] for step in explanation["steps"] for key in ("object", "target")} - {None}
    assert {description.owner(name) for name in names} <= description.things.keys()


MARK_WORDS = [*WORDS.split(), "the white area", "between the plate and", "on the left", "that is", "\u017ftove", "both"]


@settings(max_examples=300)
@example("put the bowl on the white area on the left")
@example("put the bowl between the plate and the white area")
@given(st.lists(st.sampled_from(MARK_WORDS), max_size=10).map(" ".join))
def test_any_text_about_the_white_area_gives_a_reply_or_steps(sentence):
    explanation = explain(sentence, described(PUT, ("region-goal",)))
    assert bool(explanation["steps"]) != bool(explanation["reply"])


@pytest.mark.parametrize(
    "sentence", ["put the bowl on the white area on the left", "lift the bowl between the plate and the white area"]
)
def test_the_white_area_stops_neither_the_guard_nor_the_abstractor(base, sentence):
    env = ReplaceInstruction(base, "swapped", others=[sentence])
    obs, _ = env.reset(seed=0)
    assert isinstance(Guard().objection(obs, 0), Clarify | Refuse)
    assert AbstractState(env).reset(seed=0)[0] in env.observation_space


@pytest.mark.integration
def test_the_command_prints_a_json_line_for_each_line():
    typed = b"\xef\xbb\xbfput the bowl on the stove\r\n\r\nturn on the stove"
    lines = subprocess.check_output(command("explain", "--task", PUT, "--json"), input=typed).splitlines()
    first, blank, last = map(json.loads, lines)
    assert first["steps"][0]["target"] == "flat_stove_1_cook_region" and first["steps"][0]["primitive"] == "put bowl"
    assert (blank["verdict"], last["steps"][0]["skill"]) == ("refuse", "turn_on")


def test_a_paraphrase_that_changes_the_task_is_listed(tmp_path):
    file = tmp_path / "mine.csv"
    file.write_text(f"task,paraphrase\n{PUT},the bowl goes on the plate\n{PUT},the bowl goes on the stove\n")
    changed, count = check_paraphrases(file, described(PUT))
    assert changed.startswith("the bowl goes on the stove") and "1 of 2" in count


def test_a_missing_encoder_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("VLASHIFT_ENCODER", str(tmp_path))
    with pytest.raises(VlashiftError, match="VLASHIFT_ENCODER"):
        load_encoder()
