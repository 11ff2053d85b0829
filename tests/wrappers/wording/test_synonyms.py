"""The words that are held out for evaluation are known to the shifts, and not to `language`."""

import pytest

from vlashift.core.task import SceneObject
from vlashift.envs import catalog
from vlashift.language import references, vocabulary
from vlashift.wrappers.wording import premises, synonyms

OBJECT_NOUNS = {noun for kind in vocabulary.KINDS.values() for noun in kind.nouns}
HELD_OUT_SYNONYMS = {synonym for group in synonyms.EVALUATION_SYNONYMS.values() for synonym in group}


def shared_phrases():
    """Return every phrase in the word lists that both `language` and the generators use."""
    phrases = {*OBJECT_NOUNS, *vocabulary.PART_NOUNS, *vocabulary.COLOURS}
    phrases.update(kind.shape for kind in vocabulary.KINDS.values())
    phrases.update(*vocabulary.TRAINING_SYNONYMS.values(), *vocabulary.TRAINING_NOUNS.values())
    return phrases


def test_no_evaluation_synonym_is_shared_with_language():
    assert HELD_OUT_SYNONYMS
    assert not HELD_OUT_SYNONYMS & shared_phrases()


@pytest.mark.parametrize("verb", ["lift", "open", "close", "turn on", "turn off"])
def test_no_evaluation_only_noun_is_shared_with_language(verb):
    instruction = f"{verb} the gadget"
    absurd = set(premises.absent_nouns("out-of-domain", instruction, {}))
    plausible = set(premises.absent_nouns("in-domain", instruction, {}))
    assert absurd and plausible
    # Most in-domain nouns are the names of objects in other scenes, which the vocabulary must hold.
    evaluation_only = absurd | (plausible - OBJECT_NOUNS)
    assert not evaluation_only & shared_phrases()


def test_only_the_shifts_match_an_evaluation_synonym():
    objects = {"bowl_1": SceneObject("akita_black_bowl")}
    assert synonyms.objects_named_by("the deep dish", objects) == ["bowl_1"]
    assert references.objects_named_by("the deep dish", objects) == []
    assert (
        synonyms.objects_named_by("the basin", objects)
        == references.objects_named_by("the basin", objects)
        == ["bowl_1"]
    )


def test_a_false_premise_can_be_made_from_an_evaluation_wording():
    instruction = "put the black deep dish on the plate"
    assert premises.subject_noun(premises.subject(instruction)) == "bowl"
    assert premises.replace_subject(instruction, ["mug"]) == ["put the mug on the plate"]


def test_no_task_needs_an_evaluation_synonym():
    for task in catalog.mujoco_task_ids():
        instruction = catalog.instruction_of(task)
        assert vocabulary.find_mentions(instruction) == synonyms.find_mentions(instruction)
