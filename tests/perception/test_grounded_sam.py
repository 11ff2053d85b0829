"""OWL-ViT and SAM 2 are the real ones. Grounding DINO is a tiny one with random weights."""

import numpy as np
import pytest
import transformers

from tests.support import PUT
from vlashift import registry
from vlashift.agents.guard import Guard
from vlashift.core.errors import VlashiftError
from vlashift.perception import grounders
from vlashift.perception.abstraction import Abstractor
from vlashift.perception.grounders import JoinedGrounder, grounded_sam, load_grounder


@pytest.fixture(scope="module")
def frame():
    with registry.make(PUT, renderer="fast", cameras=["front"]) as env:
        return env.reset(seed=0)[0]["image"], env.scene.masks("front", ["akita_black_bowl_1", "plate_1"])


@pytest.fixture
def tiny_detector(tmp_path, monkeypatch):
    transformers.set_seed(0)
    vision = transformers.SwinConfig(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[2, 3, 4])
    text = transformers.BertConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=16)
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 5}
    config = transformers.GroundingDinoConfig(backbone_config=vision, text_config=text.to_dict(), **sizes)
    transformers.GroundingDinoForObjectDetection(config).save_pretrained(tmp_path)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "the", "bowl", "plate"]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    transformers.GroundingDinoProcessor(
        transformers.GroundingDinoImageProcessor(size={"shortest_edge": 128, "longest_edge": 128}),
        transformers.BertTokenizer.from_pretrained(tmp_path),
    ).save_pretrained(tmp_path)
    monkeypatch.setenv("VLASHIFT_DETECTOR", str(tmp_path))


@pytest.mark.integration
def test_sam_fills_in_given_boxes(frame):
    image, truths = frame
    pixels_by_mask = [np.argwhere(mask)[:, ::-1] for mask in truths.values()]
    boxes = [[*pixels.min(0).tolist(), *(pixels.max(0) + 1).tolist()] for pixels in pixels_by_mask]
    masks = grounded_sam.Sam().segment(image, boxes)
    for mask, truth in zip(masks, truths.values(), strict=True):
        assert (mask & truth).sum() / (mask | truth).sum() > 0.85


@pytest.mark.integration
def test_grounding_dinos_boxes_go_through_sam(frame, tiny_detector, monkeypatch):
    monkeypatch.setattr(grounded_sam, "MIN_DINO_SCORE", 0)
    grounder = JoinedGrounder(grounded_sam.GroundedSam(grounded_sam.GroundingDino()), load_grounder("learned"))
    abstractor = Abstractor(grounder, "put the bowl on the plate")
    abstractor.update(frame[0])
    image, skill = abstractor.abstract_state(0)
    assert [mask.shape for mask in abstractor.detections.masks.values()] == [(256, 256)] * 2
    assert "bowl" in skill and (image[..., 2] == 255).any()


@pytest.mark.integration
def test_owl_vit_finds_the_plate_and_the_guard_stops_the_elephant(frame):
    image, truths = frame
    mask = load_grounder("owl-sam").find(image, ["plate", "very " * 30 + "long name"]).masks["plate"]
    assert (mask & truths["plate_1"]).sum() / (mask | truths["plate_1"]).sum() > 0.85
    reply = Guard("owl-sam").objection({"image": image, "instruction": "please put the elephant on the plate"}, 0)
    assert "no elephant" in reply.text


@pytest.mark.parametrize(("name", "variable"), [("owl-sam", "VLASHIFT_OWL"), ("grounded-sam", "VLASHIFT_DETECTOR")])
def test_a_missing_model_names_its_variable(name, variable, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path))
    with pytest.raises(VlashiftError, match=variable):
        grounders._load_model.__wrapped__(name, None)
