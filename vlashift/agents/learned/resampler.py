"""The layers that turn a frozen vision encoder's patches into a token for each object, and those into actions."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from vlashift.agents.learned.action_head import ActionHead, Standardise
from vlashift.core.networks import Batch, cell_centres, masked_mean

FEATURE_SIZE = 128
APPEARANCE_SIZE = 5
SIGHTING_SIZE = APPEARANCE_SIZE + 3
"""A sighting says where an object is, whether it is there at all, and how it looks."""
ROLES = 2
"""The head is shown this many objects, which the instruction chooses. Others would let it learn layouts by heart."""
HEAD_WIDTH = 32


class Sightings(NamedTuple):
    """What the resampler makes of N images, for each of K objects.

    Attributes:
        values: The sightings, of shape (N, K, SIGHTING_SIZE).
        logits: Those of the patch that holds each object, of shape (N, K, patches).
        votes: Each patch's estimate of each object's (x, y), from -1 to 1, of shape (N, K, patches, 2).
    """

    values: Tensor
    logits: Tensor
    votes: Tensor

    @property
    def presence(self) -> Tensor:
        """The probability that each object is there, of shape (N, K, 1)."""
        return self.logits.logsumexp(-1, keepdim=True).sigmoid()


class Resampler(nn.Module):
    """Gathers an image's patches by one attention map for each object.

    All patches share its weights, so an object that it has seen in one place is known in every other.

    Args:
        objects: The number of objects.
        patch_size: The number of a patch's features.
    """

    def __init__(self, objects: int, patch_size: int) -> None:
        super().__init__()
        self.scale = Standardise(patch_size)
        self.first = nn.Linear(patch_size, FEATURE_SIZE)
        self.neighbours = nn.Conv2d(FEATURE_SIZE, FEATURE_SIZE, 3, padding=1, groups=4)
        self.second = nn.Linear(FEATURE_SIZE, FEATURE_SIZE)
        self.out = nn.Linear(FEATURE_SIZE, objects * SIGHTING_SIZE)

    def forward(self, patches: Tensor) -> Sightings:
        """Look for each object in patches of shape (N, side, side, patch_size)."""
        side = patches.shape[1]
        features = F.gelu(self.first(self.scale(patches.float())))
        features = features + F.gelu(self.neighbours(features.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)
        features = features + F.gelu(self.second(features))
        outputs = self.out(features).float().reshape(len(patches), side**2, -1, SIGHTING_SIZE).transpose(1, 2)
        logits = outputs[..., 0]
        votes = cell_centres(side).to(outputs) + outputs[..., 1:3] / side
        maps = logits.softmax(-1)[..., None]
        presence = (logits.logsumexp(-1, keepdim=True) / 4).tanh()
        values = [4 * (maps * votes).sum(2), presence, (maps * outputs[..., 3:].tanh()).sum(2)]
        return Sightings(torch.cat(values, dim=2), logits, votes)

    @staticmethod
    def losses(sightings: Sightings, places: Tensor) -> dict[str, Tensor]:
        """Return the cross-entropy of each object's patch, or of its absence, and the L1 loss of that patch's vote.

        Args:
            sightings: The resampler's outputs.
            places: Each object's (x, y) in the image, from -1 to 1 or NaN if it is absent, of shape (N, K, 2).
        """
        is_there = places.isfinite().all(-1)
        places = places.nan_to_num()[:, :, None]
        side = round(sightings.logits.shape[-1] ** 0.5)
        distances = (cell_centres(side).to(places) - places).norm(dim=-1) * side
        near = (-(distances**2)).softmax(-1)
        # One more class, whose logit is 0, stands for no patch at all.
        targets = torch.cat([near * is_there[..., None], ~is_there[..., None]], dim=2)
        vote_errors = (near * (sightings.votes - places).abs().sum(-1)).sum(-1)
        return {
            "patch": F.cross_entropy(F.pad(sightings.logits, (0, 1)).flatten(0, 1), targets.flatten(0, 1)),
            "vote": 20 * masked_mean(vote_errors, is_there),
        }


class Actor(nn.Module):
    """A resampler and an action head, which can learn from stored features with no pass through the VLM.

    Args:
        objects: The number of objects.
        patch_size: The number of a patch's features.
        width: The size of the decoder's hidden states.
    """

    def __init__(self, objects: int, patch_size: int, width: int) -> None:
        super().__init__()
        self.resampler = Resampler(objects, patch_size)
        self.scale_text = Standardise(width)
        self.choose = nn.Linear(width, ROLES * objects)
        self.see = nn.Linear(SIGHTING_SIZE, HEAD_WIDTH)
        self.read = nn.Linear(width, HEAD_WIDTH)
        self.head = ActionHead(ROLES, HEAD_WIDTH)

    @property
    def config(self) -> dict[str, Any]:
        """The settings that its own checkpoint stores, which is no policy."""
        return {"model": "action-head"}

    def calibrate(self, batch: Batch) -> None:
        """Set the scales of the inputs from a batch."""
        self.resampler.scale.calibrate(batch["patches"].float().flatten(0, 2))
        self.head.scale_hand.calibrate(batch["proprioception"])
        self.scale_text.mean = batch["text"].mean(0)

    def encode(self, sightings: Sightings, text: Tensor) -> Tensor:
        """Return what the head takes: the objects that the text's hidden state chooses, and then that state."""
        chosen = self._choose_objects(text).softmax(-1) @ sightings.values[: len(text)]
        return torch.cat([self.see(chosen), self.read(self.scale_text(text))[:, None]], dim=1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the head's losses on `patches` and `text`, and those of any labels `places` and `about`.

        There may be more images than texts. Those at the end teach the resampler alone.
        """
        sightings = self.resampler(batch["patches"])
        losses = self.head.losses(batch | {"hidden": self.encode(sightings, batch["text"])})
        if "places" in batch:
            losses |= self.resampler.losses(sightings, batch["places"])
            losses["choice"] = F.cross_entropy(self._choose_objects(batch["text"]).mT, batch["about"])
        return losses

    def _choose_objects(self, text: Tensor) -> Tensor:
        """Return the logits of the object that fills each role, of shape (N, ROLES, objects)."""
        return self.choose(self.scale_text(text)).unflatten(1, (ROLES, -1))
