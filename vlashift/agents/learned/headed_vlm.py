"""What `absvla-vlm` and `iva-vlm` share: a head that gives a whole chunk of discretised actions in one pass."""

from abc import abstractmethod

import numpy as np
from torch import Tensor

from vlashift.agents.learned.action_head import ActionHead, median_actions, sample_bins, to_actions
from vlashift.agents.learned.model import Model, Prediction
from vlashift.agents.learned.pretrained_vlm import PretrainedVlm
from vlashift.core.networks import Batch, single_thread_inference


class HeadedVlm(PretrainedVlm, Model):
    """A pretrained VLM whose hidden states an `ActionHead` reads.

    Attributes:
        refines_head: That RL adapts only small layers of its own, and none of the pretrained ones.
    """

    side = 128
    refines_head = True
    head: ActionHead

    @abstractmethod
    def encode(self, batch: Batch) -> Tensor:
        """Return the hidden states that the head takes, given the tensors of `inputs`."""

    def log_probabilities(self, batch: Batch) -> Tensor:
        """Return the log-probability of each sampled bin."""
        logits = self.head(self.encode(batch), batch["proprioception"]).logits
        return logits.log_softmax(-1).gather(-1, batch["drawn"][..., None]).flatten(1)

    def predict(self, image: np.ndarray, text: str, state: np.ndarray) -> Prediction:
        """Predict the median of each value or, while exploring, sample its bin."""
        with single_thread_inference():
            batch = self.to_own_device(self.inputs(image[None], [text], state[None]))
            hidden = self.encode(batch)
            outputs = self.head(hidden, batch["proprioception"])
        if self.experience.explores:
            bins = sample_bins(outputs.logits[0], self.experience.rng)
            self.experience.record_decision(sampled={"image": image, "text": text, "state": state, "drawn": bins})
            actions = to_actions(bins)
        else:
            actions = median_actions(outputs.logits[0])
        return Prediction(actions, bool(outputs.done_logits[0] > 0), hidden[0].cpu().numpy())
