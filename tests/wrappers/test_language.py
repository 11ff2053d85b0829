import pytest

from tests.support import LIFT, shifted
from vlashift import UsageError, registry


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
