"""A text space that survives `AsyncVectorEnv`.

That class reads its shared memory once, before anything is written to it. Arrays are views and so stay current, but
Gymnasium's `Text` is decoded there and then, and every later instruction arrives as a run of "a".
"""

import multiprocessing
import string
from collections.abc import Sequence
from typing import Any

from gymnasium.spaces import Text
from gymnasium.vector.utils import create_shared_memory, read_from_shared_memory, write_to_shared_memory

MAX_INSTRUCTION_LENGTH = 1024


class Instruction(Text):
    """The space of instructions: any string of up to `max_length` characters, the empty one included.

    Unlike Gymnasium's `Text`, it passes through the shared memory of an async vector environment unharmed.

    Args:
        max_length: The most characters that an instruction may have.
        seed: The seed or generator for `sample`, which draws printable ASCII.

    Example:
        >>> from vlashift import Instruction
        >>> space = Instruction(max_length=20)
        >>> "lift the cube" in space
        True
        >>> "put the bowl on the plate" in space
        False
    """

    def __init__(self, max_length: int = MAX_INSTRUCTION_LENGTH, seed: Any = None) -> None:
        charset = string.ascii_letters + string.digits + string.punctuation + " "
        super().__init__(max_length, min_length=0, charset=charset, seed=seed)

    def contains(self, x: Any) -> bool:
        """Test whether a value is an instruction.

        Args:
            x: Any value.

        Returns:
            True for a string that is short enough, whatever its characters.
        """
        return isinstance(x, str) and len(x) <= self.max_length

    def __repr__(self) -> str:
        return f"Instruction({self.max_length})"


class _SharedInstructions(Sequence[str]):
    """A live view of one shared buffer for each environment, which is decoded whenever it is read."""

    def __init__(self, slots: list[Any]) -> None:
        self._slots = slots

    def __len__(self) -> int:
        return len(self._slots)

    def __getitem__(self, index: Any) -> Any:
        return tuple(slot.value for slot in self._slots)[index]

    def __deepcopy__(self, memo: Any) -> tuple[str, ...]:
        # A vector environment copies its observations for the caller, who so gets plain strings.
        return self[:]


@create_shared_memory.register(Instruction)
def _create_slots(space: Instruction, n: int = 1, ctx: Any = multiprocessing) -> list[Any]:
    """Allocate a shared character array for the instruction of each of `n` environments."""
    return [ctx.RawArray("u", space.max_length + 1) for _ in range(n)]


@read_from_shared_memory.register(Instruction)
def _view_slots(space: Instruction, shared_memory: list[Any], n: int = 1) -> _SharedInstructions:
    """Return a sequence that reads the shared instructions afresh each time."""
    return _SharedInstructions(shared_memory)


@write_to_shared_memory.register(Instruction)
def _write_slot(space: Instruction, index: int, value: str, shared_memory: list[Any]) -> None:
    """Store one environment's instruction in the shared memory."""
    shared_memory[index].value = value
