"""Fits the reader's network, and writes its checkpoint."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from random import Random
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, softplus
from torch.optim.lr_scheduler import LambdaLR

from vlashift.core.storage import checkpoints
from vlashift.experiments.training.reader import things
from vlashift.experiments.training.reader.batches import IGNORED, draw_batches, meaning_vector
from vlashift.experiments.training.reader.exclusion import is_held_out
from vlashift.experiments.training.reader.things import MEANINGS, Thing
from vlashift.experiments.training.torch_files import explain_damage, load_state, save_state
from vlashift.language.model.encoder import BASE, Encoder
from vlashift.language.model.labels import ATTRIBUTES
from vlashift.language.model.network import ReaderNetwork, order_keys
from vlashift.language.requests import ABSURD, EVERYDAY

STEPS = 3400
"""The number of optimiser steps behind the shipped checkpoint."""

_LEARNING_RATE = 1e-3
_WARM_UP = 0.04
_PHRASES_PER_STEP = 4
"""The naming head learns from this many phrases for each step of the rest."""
_NAMING_BATCH = 128
_SAVE_EVERY = 50


def train_reader(out: Path, steps: int = STEPS, seed: int = 0, precision: str = "fp32") -> Iterator[str]:
    """Train a reader from the pretrained encoder, or resume its training, and yield its progress.

    Args:
        out: The folder for the checkpoint.
        steps: The number of optimiser steps.
        seed: The seed of the weights and the sentences.
        precision: fp32, or bf16 where the processor has it.
    """
    out.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(seed)
    encoder = Encoder(BASE)
    config = {"model": "reader", "base": BASE, "fingerprint": encoder.fingerprint, "meanings": MEANINGS}
    if precision == "bf16":
        # The frozen weights are cast once, which autocast would do at every step.
        encoder.model.bfloat16()
    network = ReaderNetwork(encoder.model, len(MEANINGS)).eval()
    paused = out / "paused.pt"
    yield from fit_sentences(network, encoder, steps, seed, paused)
    yield fit_naming(network, encoder, steps, Random(seed))
    weights = {name: weight.half() for name, weight in network.learned_weights().items()}
    checkpoints.save(out, weights, config | {"steps": steps, "seed": seed, "precision": precision})
    paused.unlink()
    yield f"The checkpoint is {out}"


def fit_sentences(network: ReaderNetwork, encoder: Encoder, steps: int, seed: int, paused: Path) -> Iterator[str]:
    """Fit all but the naming head to new sentences, and yield the mean losses now and then.

    Args:
        network: The network.
        encoder: Tokenises the sentences.
        steps: The number of optimiser steps.
        seed: The seed of the sentences. A resumed training goes on with new ones.
        paused: The file that the training is saved to and resumed from.
    """
    learned = network.learned_weights()
    weights = list(learned.values())
    optimiser = torch.optim.AdamW(weights, _LEARNING_RATE, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    done = 0
    if paused.exists():
        with explain_damage(paused, "delete it to begin again"):
            state = load_state(paused)
            learned.load_state_dict(state["weights"])
            optimiser.load_state_dict(state["optimiser"])
            done = state["step"]

    schedule = _make_schedule(optimiser, steps, done)
    history = defaultdict(list)
    batches = draw_batches(encoder, Random(f"{seed} {done}"))
    for step, batch in zip(range(done + 1, steps + 1), batches, strict=False):
        with torch.autocast("cpu", torch.bfloat16, enabled=encoder.model.dtype == torch.bfloat16):
            losses = _measure_losses(network, batch)
        optimiser.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()

        for name, loss in losses.items():
            history[name].append(loss.item())
        if step % _SAVE_EVERY == 0 or step == steps:
            save_state({"weights": learned.state_dict(), "optimiser": optimiser.state_dict(), "step": step}, paused)
            means = ", ".join(f"{name} {fmean(history.pop(name)):.3f}" for name in losses)
            yield f"Step {step}: {means}"


def _make_schedule(optimiser: torch.optim.Optimizer, steps: int, done: int = 0) -> LambdaLR:
    """Make a learning rate that rises at first, holds, and then falls in a straight line."""

    def share_of_peak(taken: int) -> float:
        step = done + taken
        return min((step + 1) / (_WARM_UP * steps), 1, 1.4 * (1 - step / steps))

    return LambdaLR(optimiser, share_of_peak)


def _measure_losses(network: ReaderNetwork, batch: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the loss of each of the network's outputs."""
    states, tags, verdicts = network.read_tokens(batch["ids"], batch["mask"])
    outputs = {name: logits.float() for name, logits in network.read_phrases(states, batch["spans"]).items()}
    is_phrase = batch["spans"][..., 1] > 0
    is_pair = is_phrase[:, :, None] & is_phrase[:, None]
    is_asked = batch["turns"] > 0
    phrases = is_phrase.sum().clamp(min=1)

    def per_phrase(logits: Tensor, labels: Tensor) -> Tensor:
        return cross_entropy(logits, labels, ignore_index=IGNORED, reduction="sum") / phrases

    turns = batch["turns"].flatten(1)
    keys = order_keys(outputs["delays"], is_asked).flatten(1)
    comes_first = (turns[:, :, None] > 0) & (turns[:, :, None] < turns[:, None])
    skills = binary_cross_entropy_with_logits(outputs["skills"], is_asked.float(), reduction="none")
    return {
        "verdict": cross_entropy(verdicts.float(), batch["verdict"]),
        "tags": 3 * cross_entropy(tags.float().flatten(0, 1), batch["tags"].flatten(), ignore_index=IGNORED),
        "skills": 2 * skills[is_phrase].sum() / phrases,
        "links": 2 * per_phrase(outputs["links"][is_pair], batch["links"][is_pair]),
        "order": softplus(keys[:, :, None] - keys[:, None])[comes_first].sum() / len(turns),
        "meaning": per_phrase(outputs["meaning"][is_phrase], batch["meaning"][is_phrase]),
        **{name: per_phrase(outputs[name][is_phrase], batch[name][is_phrase]) for name in ATTRIBUTES},
    }


def fit_naming(network: ReaderNetwork, encoder: Encoder, steps: int, rng: Random) -> str:
    """Fit the naming head to the frozen encoder's embeddings of lone phrases, and report its last loss.

    Args:
        network: The network.
        encoder: Embeds the phrases.
        steps: The number of optimiser steps.
        rng: Draws the phrases.
    """
    drawn = [draw_named(rng) for _ in range(steps * _PHRASES_PER_STEP)]
    drawn = [thing for thing in drawn if not is_held_out(thing.words)]
    phrases = sorted({thing.words for thing in drawn}, key=lambda words: (len(words), words))
    chunks = (phrases[start : start + _NAMING_BATCH] for start in range(0, len(phrases), _NAMING_BATCH))
    embedding_of = dict(zip(phrases, torch.cat([encoder.embed(chunk) for chunk in chunks]), strict=True))
    inputs = torch.stack([embedding_of[thing.words] for thing in drawn])
    labels = torch.stack([meaning_vector(thing.meanings) for thing in drawn])

    optimiser = torch.optim.AdamW(network.naming.parameters(), _LEARNING_RATE, weight_decay=0.3, fused=True)
    schedule = _make_schedule(optimiser, steps)
    network.naming.train()
    for rows in torch.randint(len(drawn), (steps, _NAMING_BATCH)):
        loss = cross_entropy(network.naming(inputs[rows]), labels[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    network.naming.eval()
    return f"Naming, on {len(phrases)} phrases: {loss.item():.3f}"


def draw_named(rng: Random) -> Thing:
    """Draw a phrase for the naming head, in which every meaning is well represented."""
    choice = things.weighted({"known": 58, EVERYDAY: 24, ABSURD: 6, "part": 5, "opened": 4, "switched": 3}, rng)
    if choice == "part":
        return things.draw_part(rng.choice(["cabinet", "caddy"]), rng)
    if choice in ("opened", "switched"):
        return things.draw_jointed(rng, is_switched=choice == "switched")
    return things.draw_movable(rng.choice(MEANINGS) if choice == "known" else choice, rng)
