from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM, WEIGHT_DECAY = 0.95, 0.02
QUINTIC = (3.4445, -4.775, 2.0315)
ITERATIONS = 4


class Muon(torch.optim.Optimizer):
    """Keller Jordan's optimiser: momentum, with every singular value of a step brought near 1.

    torch's own works in bfloat16, which takes seconds a step on a processor that has none.
    """

    def __init__(self, weights: Iterable[Tensor]) -> None:
        super().__init__(weights, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            ahead = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
            # The scale makes a step about as large as AdamW's.
            scale = 0.2 * max(ahead.shape) ** 0.5
            weight.mul_(1 - group["lr"] * WEIGHT_DECAY)
            weight.sub_(_orthogonalised(ahead).reshape(weight.shape), alpha=group["lr"] * scale)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    (a, b, c), matrix = QUINTIC, matrix / (matrix.norm() + 1e-7)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
