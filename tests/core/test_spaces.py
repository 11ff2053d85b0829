import gymnasium as gym
import pytest
from gymnasium.vector.utils import create_shared_memory, read_from_shared_memory, write_to_shared_memory
from hypothesis import given
from hypothesis import strategies as st

from vlashift import Instruction


@given(st.lists(st.text(st.characters(min_codepoint=1, codec="utf-8"), max_size=40), min_size=2))
def test_shared_memory_shows_the_latest_text(texts):
    space = Instruction(40)
    memory = create_shared_memory(space, 2)
    view = read_from_shared_memory(space, memory, 2)
    for text in texts:
        write_to_shared_memory(space, 1, text, memory)
        assert tuple(view) == ("", text)


@pytest.mark.parametrize(("mode", "context"), [("sync", None), ("async", "fork"), ("async", "spawn")])
def test_instructions_survive_vector_envs(mode, context):
    options = {"task": "robosuite/Lift", "cameras": [], "shifts": ["paraphrase"]}
    envs = gym.make_vec("vlashift/Robosuite-v0", 2, mode, {"context": context} if context else {}, **options)
    alone = gym.make("vlashift/Robosuite-v0", **options)
    for seed in (0, 10):
        expected = tuple(alone.reset(seed=seed + index)[0]["instruction"] for index in range(2))
        assert envs.reset(seed=seed)[0]["instruction"] == expected
        assert envs.step(envs.action_space.sample())[0]["instruction"] == expected
    envs.close()
