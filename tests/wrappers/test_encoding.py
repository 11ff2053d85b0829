import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_checker import check_env

from vlashift import wrappers
from vlashift.wrappers.encoding import encode_instruction


@pytest.mark.parametrize("wrapper", [wrappers.EncodeInstruction, wrappers.FlattenState])
@pytest.mark.filterwarnings("error")
def test_sb3s_own_check_passes(wrapper):
    env = gym.make("vlashift/Libero-v0", shifts=["false-premise", "paraphrase"], renderer="fast", image_size=48)
    check_env(wrapper(wrappers.ReplyInAction(env)))


def test_the_encoding_that_checkpoints_depend_on_stays_as_it_is():
    assert np.flatnonzero(encode_instruction("Lift the cube!", 64)).tolist() == [8, 12, 38, 41, 56]
    assert not encode_instruction("", 64).any()
