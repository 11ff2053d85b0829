import numpy as np
import pytest
import torch

from tests.support import run_python, served, small_run, timeless
from vlashift import UsageError
from vlashift.agents.loading import load_policy
from vlashift.core.actions import check_actions

CHUNK = np.arange(-7, 7).reshape(2, 7) / 8


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("arrange", [lambda x: x, lambda x: x[None], list, lambda x: [list(row) for row in x]])
def test_a_tensor_of_any_precision_is_read_with_its_gradient(dtype, arrange):
    answer = arrange(torch.tensor(CHUNK, dtype=dtype, requires_grad=True) * 1)
    np.testing.assert_array_equal(check_actions(answer, None), CHUNK)


@pytest.mark.integration
def test_a_jax_array_of_any_precision_is_read(python_with):
    # This JAX is imported beside our own NumPy, which it must therefore suit.
    (packages,) = python_with("jax", f"numpy=={np.__version__}").parents[1].glob("lib/*/site-packages")
    run_python(f"""
import sys
sys.path.append({str(packages)!r})
import jax.numpy as jnp
from vlashift.core.actions import check_actions
for dtype in (jnp.bfloat16, jnp.float16, jnp.float32):
    assert check_actions(jnp.array([{CHUNK.tolist()}], dtype), None).tolist() == {CHUNK.tolist()}
""")


def test_a_batch_of_two_is_refused():
    with pytest.raises(UsageError, match=r"shape \(2, 2, 7\)"):
        check_actions([CHUNK, CHUNK], None)


def like_a_model(obs):
    return torch.tensor(CHUNK[None], dtype=torch.bfloat16, requires_grad=True)


class LikeABatchedModel:
    def act_batch(self, observations):
        return torch.cat([like_a_model(obs) for obs in observations])


def test_a_models_answer_works_on_every_path():
    expected = timeless(small_run(lambda obs: CHUNK))
    assert timeless(small_run(like_a_model)) == timeless(small_run(LikeABatchedModel)) == expected
    with served(like_a_model) as address:
        assert timeless(small_run(f"openpi://{address}")) == expected


def test_the_guard_counts_a_models_steps():
    guarded = load_policy(like_a_model).with_guard("learned")
    steps_seen = []
    guarded.guards[0].objection = lambda obs, steps: steps_seen.append(steps)
    guarded.act({})
    guarded.act({})
    assert steps_seen == [0, len(CHUNK)]
