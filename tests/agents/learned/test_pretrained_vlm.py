"""Other bases: the real SmolVLM2-256M, and other families at a tiny size with random weights."""

import numpy as np
import pytest
import torch
import transformers

from vlashift import UsageError, VlashiftError
from vlashift.agents.learned.absvla_vlm import AbsVlaVlm
from vlashift.agents.learned.iva import Iva
from vlashift.agents.learned.pretrained_vlm import PretrainedVlm
from vlashift.agents.learned.vlm import Vlm
from vlashift.agents.loading import load_policy
from vlashift.experiments.training import imitation
from vlashift.experiments.training.recipe import SMALL_VLM, make_recipe
from vlashift.experiments.training.trainer import train

NARROW = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
TEXT = NARROW | {"num_key_value_heads": 2, "vocab_size": 49280}


def llava():
    config = transformers.LlavaConfig(
        text_config=TEXT | {"model_type": "llama"},
        vision_config=NARROW | {"model_type": "clip_vision_model", "image_size": 28, "patch_size": 14},
    )
    return config, transformers.CLIPImageProcessor(size={"shortest_edge": 28}, crop_size=28)


def qwen2_vl():
    config = transformers.Qwen2VLConfig(
        text_config=TEXT | {"rope_parameters": {"rope_type": "default", "mrope_section": [2, 2, 4]}},
        vision_config={"depth": 1, "embed_dim": 32, "hidden_size": 32, "num_heads": 2},
    )
    return config, transformers.Qwen2VLImageProcessor(size={"shortest_edge": 56**2, "longest_edge": 56**2})


@pytest.fixture(scope="module", params=[llava, qwen2_vl])
def tiny_base(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    config, image_processor = request.param()
    # The base's random weights decide what a few steps can teach it.
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(SMALL_VLM).save_pretrained(folder)
    image_processor.save_pretrained(folder)
    return str(folder)


def frames():
    return np.random.default_rng(0).integers(256, size=(2, 256, 256, 3), dtype=np.uint8)


@pytest.mark.integration
def test_absvlas_recipe_reaches_another_familys_vision_attention(tiny_base):
    model = Vlm(tiny_base)
    batch = model.inputs(frames(), ["lift it", "push the plate"], np.zeros((2, 8)))
    batch |= {"actions": torch.zeros(2, 8, 7), "known": torch.ones(2, 8), "is_done": torch.zeros(2)}
    model.losses(batch)["actions"].backward()
    trained = [name for name, weight in model.named_parameters() if weight.grad is not None and weight.grad.any()]
    assert trained and all(name.startswith("vision") and "attn" in name for name in trained)
    first, second = (model.predict(frame, "lift it", np.zeros(8)) for frame in frames())
    assert first.actions.shape == (8, 7) and not np.allclose(first.hidden_states, second.hidden_states)


@pytest.mark.integration
def test_an_action_head_trains_on_another_family(tiny_base, demos, tmp_path):
    train(make_recipe([str(demos)], "absvla-vlm", steps=1, batch=1, stride=1000, base=tiny_base, depth=1), tmp_path)
    model = load_policy(str(tmp_path)).source.model
    assert any(weight.any() for name, weight in model.state_dict().items() if "lora_B" in name)
    first, second = (model.predict(frame, "lift it", np.zeros(8)) for frame in frames())
    assert not np.allclose(first.actions, second.actions)
    assert len(AbsVlaVlm(tiny_base, 0.5).decoder.layers) == 1


@pytest.mark.integration
def test_iva_vlm_trains_and_answers_on_another_family(tiny_base, demos, tmp_path):
    train(make_recipe([str(demos)], "iva-vlm", steps=2, batch=1, stride=1000, base=tiny_base, depth=1), tmp_path)
    model = load_policy(str(tmp_path)).source.model
    assert any(weight.any() for name, weight in model.state_dict().items() if "lora_B" in name)
    first, second = (model.predict(frame, "lift it", np.zeros(8)) for frame in frames())
    assert not np.allclose(first.actions, second.actions)
    assert isinstance(model.answer(frames()[0], "lift it"), str)


@pytest.mark.integration
def test_patches_lie_as_they_do_in_the_image(tiny_base):
    model = PretrainedVlm(tiny_base)
    black = torch.zeros(1, 3, 56, 56)
    marked = black.clone()
    marked[..., :10, -10:] = 1
    change = (model.embed_patches(marked) - model.embed_patches(black))[0].norm(dim=-1)
    assert divmod(int(change.argmax()), len(change)) == (0, len(change) - 1)


@pytest.mark.integration
def test_ivas_recipe_teaches_another_family_an_answer(tiny_base):
    torch.manual_seed(0)
    model = Iva(tiny_base)
    batch = model.inputs([model.encode_image(frames()[0])], [["fetch the moon", "no way"]])
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], 0.01)
    for _ in range(150):
        optimizer.zero_grad()
        sum(model.losses(batch).values()).backward()
        optimizer.step()
    assert model.generate_answers(frames()[:1], [["fetch the moon"]]) == ["no way"]


@pytest.mark.slow
def test_smolvlm2_trains_and_loads(demos, tmp_path):
    base = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    train(make_recipe([str(demos)], "vlm", steps=6, stride=1000, learning_rate=1e-3, base=base), tmp_path)
    tuned = load_policy(str(tmp_path)).source.model
    batch = imitation.sample_batch(tuned, dict(np.load(tmp_path / "samples.npz")), 3, False, np.random.default_rng(0))
    with torch.no_grad():
        assert tuned.losses(batch)["actions"] < Vlm(base).losses(batch)["actions"]


@pytest.mark.integration
def test_a_base_that_is_no_vlm_or_is_missing_is_named(tmp_path):
    transformers.GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(UsageError, match="is a gpt2 model; --base takes a VLM"):
        Vlm(str(tmp_path))
    with pytest.raises(VlashiftError, match=r"did not load .* allow its download"):
        Vlm(str(tmp_path / "absent"))
