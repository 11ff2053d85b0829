"""Plurals and articles, in the wordings and replies that a user sees."""

import gymnasium as gym
import pytest

from vlashift.wrappers import FalsifyPremise


def false_instructions(instruction, variant="in-domain", split="eval"):
    env = FalsifyPremise(gym.make("CartPole-v1"), variant, instruction=instruction, split=split)
    return {env.reset(seed=seed)[0]["instruction"] for seed in range(250)}


@pytest.mark.parametrize(
    ("variant", "split", "plurals"),
    [
        ("in-domain", "eval", ["cookie boxes", "frying pans", "bbq sauces"]),
        ("in-domain", "train", ["knives", "potatoes", "toothbrushes", "sandwiches", "corn flakes"]),
        ("out-of-domain", "eval", ["volcanoes", "giraffes"]),
        ("out-of-domain", "train", ["walruses", "ostriches", "galaxies", "rhinoceroses", "hippos"]),
    ],
)
def test_a_false_premise_has_the_right_plural(variant, split, plurals):
    texts = false_instructions("put both moka pots on the stove", variant, split)
    assert {f"put both {plural} on the stove" for plural in plurals} <= texts


def test_a_false_premise_has_the_right_article():
    texts = false_instructions("lift a bowl", "out-of-domain") | false_instructions("lift an orange juice")
    assert {"lift an elephant", "lift a whale", "lift a mug", "lift an alphabet soup"} <= texts
    assert "lift a unicorn" in false_instructions("lift a bowl", "out-of-domain", "train")


def test_a_plural_in_the_instruction_is_found():
    assert "put both mugs on the tray" in false_instructions("put both cookie boxes on the tray")
