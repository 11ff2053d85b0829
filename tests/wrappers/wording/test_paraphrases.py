"""Every task's wordings, checked against its objects. test_every_task.py checks those that depend on positions."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vlashift.envs import catalog
from vlashift.language.clauses import parse_clauses
from vlashift.language.vocabulary import KINDS
from vlashift.wrappers.wording import paraphrases, premises
from vlashift.wrappers.wording.synonyms import find_mentions, objects_named_by


@pytest.fixture(scope="module")
def tasks():
    return [catalog.load_task(task) for task in catalog.mujoco_task_ids()]


def all_wordings(task, split):
    plain = [
        style(task.instruction, split) for style in (paraphrases.lexical, paraphrases.structural, paraphrases.indirect)
    ]
    assert all(plain)
    described = [style(task.instruction, split, task.things) for style in (paraphrases.by_colour, paraphrases.by_shape)]
    return [text for texts in plain + described for text in texts]


def named_objects(text, task):
    kinds = {name: scene_object.kind for name, scene_object in task.things.items()}
    by_name = {name for mention in find_mentions(text) for name, kind in kinds.items() if mention.fits(kind)}
    by_shape = {name for name, kind in kinds.items() if KINDS[kind].shape and KINDS[kind].shape in text}
    return by_name | by_shape


def test_there_are_130_libero_tasks_and_each_instruction_parses(tasks):
    assert sum(task.id.startswith("libero") for task in tasks) == 130
    assert all(parse_clauses(task.instruction) for task in tasks)


@pytest.mark.parametrize("split", paraphrases.SPLITS)
def test_a_paraphrase_names_the_same_objects_and_relations(tasks, split):
    for task in tasks:
        relations = [clause.relation for clause in parse_clauses(task.instruction) if clause.relation]
        sides = set(re.findall(r"\b(left|right|front|back|middle|top|bottom)\b", task.instruction))
        for text in all_wordings(task, split):
            assert named_objects(text, task) == named_objects(task.instruction, task), text
            assert all(re.search(rf"\b{words}\b", text) for words in (*relations, *sides)), text


def test_training_never_sees_an_evaluation_wording(tasks):
    training = {text for task in tasks for text in all_wordings(task, "train")}
    evaluation = {text for task in tasks for text in all_wordings(task, "eval")}
    assert training.isdisjoint(evaluation)


def test_a_false_premise_names_what_is_absent(tasks):
    for task in tasks:
        plausible = premises.absent_nouns("in-domain", task.instruction, task.things)
        absurd = premises.absent_nouns("out-of-domain", task.instruction, task.things)
        texts = premises.replace_subject(task.instruction, plausible + absurd)
        assert texts
        for text in texts + premises.false_attribute(task.instruction, task.things):
            subject = premises.subject(text).object
            head = re.split(r" (?:and|between|next to|on|in|from|at) ", subject)[0].split("drawer of ")[-1]
            assert not objects_named_by(head, task.things), text


WORDS = st.from_regex(
    "put|pick up|and|it|them|the|bowl|on|in|open|both|of|top drawer|close|to|push|\n|é", fullmatch=True
)


@given(st.lists(WORDS, max_size=14).map(" ".join))
def test_any_sentence_can_be_reworded(text):
    assert all(clause.object for clause in parse_clauses(text))
    assert all(
        paraphrases.structural(text, "eval") + paraphrases.indirect(text, "eval") + paraphrases.lexical(text, "eval")
    )
