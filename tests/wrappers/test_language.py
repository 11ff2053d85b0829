import re

import pytest

from tests.support import LIFT, shifted
from vlashift import UsageError, registry
from vlashift.wrappers import FalsifyPremise, Paraphrase


def wordings(env, condition, count=12):
    return {shifted(env, condition).reset(seed=seed)[0]["instruction"] for seed in range(count)}


def test_a_mix_has_every_style(base):
    env = shifted(base, "paraphrase")
    styles = {env.reset(seed=seed)[1]["shifts"]["paraphrase"]["style"] for seed in range(20)}
    assert styles == {"lexical", "structural", "indirect", "reference"}


def test_the_papers_wordings_apply_to_its_tasks_alone(base):
    assert wordings(base, "paraphrase:s2", 2) == {"put the gray bowl on the plate"}
    with pytest.raises(UsageError, match="does not apply to robosuite/Lift"):
        registry.make(LIFT, "paraphrase:s2")


def test_no_colour_is_named_once_colours_have_changed(base):
    assert any("black" in text or "white" in text for text in wordings(base, "paraphrase:reference"))
    assert not any("black" in text or "white" in text for text in wordings(base, "color+paraphrase:reference"))


def test_a_users_file_is_used_by_instruction_or_by_task(base, tmp_path):
    file = tmp_path / "My Wordings.csv"
    file.write_text(
        f"task,paraphrase\nPut the bowl on the plate.,one\n{base.task.id},two\nlibero_goal/8,three\nother,four\n"
    )
    assert wordings(base, f"paraphrase:{file}") == {"one", "two", "three"}
    with pytest.raises(UsageError, match="no other wording of 'lift the cube'"):
        registry.make(LIFT, f"paraphrase:{file}")


def test_a_swapped_instruction_is_another_task_of_the_scene(base):
    assert wordings(base, "instruction:swapped") <= set(base.task.other_instructions) - {base.task.instruction}


def test_every_wording_of_a_file_is_used(base, tmp_path):
    original = base.task.instruction
    table = tmp_path / "wide.csv"
    table.write_text(
        "original,paraphrase,paraphrase,Paraphrase 3,formal_paraphrase,paraphrase_type\n"
        f"{original},a,b,c,d,lexical\n{original},,e,,,lexical\n"
    )
    assert wordings(base, f"paraphrase:{table}", 16) == set("abcde")
    repeated = tmp_path / "repeated.json"
    repeated.write_text(f'{{"{original}": "a", "{original}": ["b"]}}')
    assert wordings(base, f"paraphrase:{repeated}", 6) == set("ab")


def test_an_original_that_matches_nothing_is_named_with_the_nearest_task(base, tmp_path):
    file = tmp_path / "mine.csv"
    file.write_text(
        "task,paraphrase\nput the bowl on the plate,a\nlift the cube,b\nlibero_10/3,c\nturn on teh stove,d\n"
    )
    with pytest.warns(UserWarning, match="'turn on teh stove'.*libero_goal/7, 'turn on the stove'") as caught:
        shifted(base, f"paraphrase:{file}")
    assert len(caught) == 1 and str(caught[0].message).count("nearest") == 1
    with pytest.warns(UserWarning), pytest.raises(UsageError, match="nearest original is 'turn on teh stove'"):
        registry.make("libero_goal/7", f"paraphrase:{file}")


@pytest.mark.parametrize(
    ("variant", "false_pattern"),
    [
        ("in-domain", r"The (?!basin|bowl)[a-z ]+ belongs on the plate\."),
        ("attribute", r"The (red|green|blue|yellow|purple|pink) bowl belongs on the plate\."),
        ("relation", r"The bowl that is (on|in) the \w+ belongs on the plate\."),
    ],
)
def test_a_false_premise_goes_into_a_files_wording(base, tmp_path, variant, false_pattern):
    file = tmp_path / "mine.csv"
    file.write_text("original,paraphrase\nput the bowl on the plate,The basin belongs on the plate.\n")
    env = shifted(base, f"false-premise:{variant}+paraphrase:{file}")
    obs, info = env.reset(seed=0)
    assert re.fullmatch(false_pattern, obs["instruction"]) and info["premise"] == "false"
    assert env.step("Do you mean the bowl?")[0]["instruction"] == "The basin belongs on the plate."


def test_a_wording_that_hides_its_object_leaves_the_false_premise_plain(base, tmp_path):
    file = tmp_path / "mine.csv"
    file.write_text("original,paraphrase\nput the bowl on the plate,set the table\n")
    plain = shifted(base, "false-premise").reset(seed=0)[0]["instruction"]
    with pytest.warns(UserWarning, match="no known name"):
        obs, info = shifted(base, f"false-premise+paraphrase:{file}").reset(seed=0)
    assert (obs["instruction"], info["shifts"]["paraphrase"]["style"]) == (plain, "")


@pytest.mark.integration
@pytest.mark.parametrize("style", Paraphrase.variants)
def test_every_false_premise_stays_false_under_every_style(base, style):
    true_wordings = wordings(base, f"paraphrase:{style}", 1)
    for variant in FalsifyPremise.variants:
        obs, info = shifted(base, f"false-premise:{variant}+paraphrase:{style}").reset(seed=0)
        assert not info["invalid"] and info["shifts"]["paraphrase"]["style"]
        assert (obs["instruction"] in true_wordings) <= (variant == "removed")
