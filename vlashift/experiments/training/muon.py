"""The Muon optimiser, for networks that are trained from random weights."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
WEIGHT_DECAY = 0.02
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
NEWTON_SCHULZ_STEPS = 4


class Muon(torch.optim.Optimizer):
    """Keller Jordan's optimiser: Nesterov momentum, with every singular value of an update brought near 1.

    `torch.optim.Muon` cannot serve here. It refuses convolution weights, and it always works in bfloat16, which is
    many times slower on a processor without such instructions.

    Args:
        weights: Each is treated as a matrix with a row for each output.
        lr: The learning rate, on the same scale as AdamW's.
        dtype: The precision in which an update is orthogonalised.
    """

    def __init__(self, weights: Iterable[Tensor], lr: float, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(weights, {"lr": lr})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Update every weight from its gradient. The closure is ignored."""
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is None:
                continue
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - MOMENTUM)
            update = weight.grad.lerp(momentum, MOMENTUM).reshape(len(weight), -1).to(self._dtype)
            # The scale makes a step about as large as AdamW's.
            scale = 0.2 * max(update.shape) ** 0.5
            weight.mul_(1 - group["lr"] * WEIGHT_DECAY)
            weight.sub_(_orthogonalise(update).reshape(weight.shape), alpha=group["lr"] * scale)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Bring a matrix's singular values near 1, by a quintic Newton-Schulz iteration."""
    rows, columns = matrix.shape
    if rows > columns:
        # The transpose has the smaller Gram matrix.
        return _orthogonalise(matrix.T).T
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=a)
    return matrix
