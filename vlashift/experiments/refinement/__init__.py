"""`refine`: RL on a policy, where it breaks."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import torch

from vlashift import registry
from vlashift.agents.experience import Experience
from vlashift.agents.interpreter import find_python
from vlashift.agents.loading import load_policy
from vlashift.agents.names import checkpoints_of, file_digest, policy_name, replace_paths
from vlashift.agents.refined import attach_adapter
from vlashift.core import checkpoints
from vlashift.core.errors import check_choice, check_integer
from vlashift.experiments.evaluation import Names, evaluate, resolve_settings, select_episodes
from vlashift.experiments.refinement.loop import Loop, Row
from vlashift.experiments.results.folders import claim_folder, lock_folder, stored_textures
from vlashift.experiments.results.storage import Run
from vlashift.experiments.results.terminal import comparison_as_text
from vlashift.experiments.rollout.pool import MAX_WORKERS, open_pool
from vlashift.experiments.rollout.settings import TrainingSettings, plan_jobs
from vlashift.experiments.suites import MAX_EPISODES

METHODS = {"sac": "residual", "ppo": "residual", "grpo": "lora"}
"""The kind of adapter that each trains."""


@dataclass
class Refinement:
    """`folder` is the refined policy. `str()` gives its paired comparison with the base."""

    folder: Path
    history: list[Row]
    base: Run
    refined: Run

    def __repr__(self) -> str:
        return f"Refinement({str(self.folder)!r})"

    def __str__(self) -> str:
        specs = [spec for condition in self.base.settings.shifts for spec in registry.parse_shifts(condition)]
        seen = sorted({str(it) for it in specs if it.file or it.variant in ("s1", "s2", "s3")})
        notes = [f"Training saw the wordings of {name}, so its rows are not held out." for name in seen]
        return "\n\n".join([comparison_as_text(self.base, self.refined, anyway=False), *notes])


def refine(
    policy: Any,
    tasks: Names,
    shifts: Names | None = None,
    *,
    method: str = "sac",
    reward: str = "milestone",
    steps: int = 60_000,
    validation: int = 16,
    episodes: int = 50,
    seed: int = 0,
    max_steps: int | None = None,
    renderer: str = "auto",
    preset: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    assets: str | Path | None = None,
    out: str | Path | None = None,
    textures: str | None = None,
    actions_per_query: int | None = None,
    python: str | Path | None = None,
) -> Refinement:
    """Train an adapter for `steps` simulator steps, and keep the one that does best in `validation` episodes.

    It is then paired with its base on `episodes` episodes of `evaluate`, under `shifts` and under none. Both counts are
    for each task and condition. The same call again resumes, also with more steps. `textures`, `actions_per_query` and
    `python` are as for `evaluate`.
    """
    method, reward = check_choice("method", method, METHODS), check_choice("reward", reward, ("milestone", "sparse"))
    steps, episodes = check_integer("steps", steps, 1, 10**12), check_integer("episodes", episodes, 1, MAX_EPISODES)
    workers = None if workers is None else check_integer("workers", workers, 1, MAX_WORKERS)
    assets, is_named = str(assets) if assets else None, isinstance(policy, str)
    selection = select_episodes(
        tasks, shifts or registry.BASELINE, check_integer("validation", validation, 1, MAX_EPISODES), None
    )
    # The adapter must find its base from any working folder.
    policy = replace_paths(policy, lambda path: Path(path).expanduser().resolve()) if is_named else policy
    python = find_python(python) if python else None
    base = load_policy(policy, python)
    if out and not textures:
        textures = stored_textures(Path(out).expanduser())
    options: dict[str, Any] = {"textures": textures, "actions_per_query": actions_per_query, "python": python}
    resolved = resolve_settings(policy, base, selection, seed, max_steps, renderer, preset=preset, **options)
    settings = TrainingSettings(**asdict(resolved))
    held_back = plan_jobs(settings, assets, getattr(base, "check_task", None)).jobs
    config = {key: value for key, value in asdict(settings).items() if key not in ("policy", "files", "verify")} | {
        "model": METHODS[method],
        "method": method,
        "reward": reward,
        "refines": policy if is_named else policy_name(policy),
        "base_files": {path: file_digest(path) for path in checkpoints_of(policy)},
        "refuses": any(it.name == "false-premise" for name in settings.shifts for it in registry.parse_shifts(name)),
    }
    torch.manual_seed(settings.seed)
    learner = _learner(method, refined := attach_adapter(base, config))

    out = Path(out).expanduser() if out else Path(mkdtemp(prefix="vlashift-"))
    with lock_folder(out):
        claim_folder(out, config)
        if not checkpoints.weights_file(out).exists():
            checkpoints.save(out, refined.adapter.state_dict(), config)
        loop, player = Loop(refined, learner, held_back, config, out), str(out.resolve()) if is_named else refined
        if loop.steps < steps:
            # Its adapter is about to be replaced.
            shutil.rmtree(out / "refined", ignore_errors=True)
            with open_pool(settings, assets, player, refined, workers, ray) as play:
                loop.run(play, steps)
        checkpoints.load_weights(out, refined.adapter)
        refined.practise(refined.weights(), Experience())

        same: dict[str, Any] = {"seed": 0, "max_steps": max_steps, "renderer": settings.renderer, "assets": assets}
        same |= {"preset": settings.preset or "none", "workers": workers, "ray": ray}
        same |= {name: getattr(settings, name) for name in options}
        conditions = [*settings.shifts, registry.BASELINE]
        before, after = (
            evaluate(it, settings.tasks, conditions, episodes, out=out / name, **same)
            for name, it in (("base", policy), ("refined", player))
        )
    return Refinement(out, loop.history, before, after)


def _learner(method: str, policy: Any) -> Any:
    if method == "grpo":
        from vlashift.experiments.refinement.grpo import Grpo

        return Grpo(policy)
    from vlashift.experiments.refinement.residual import Ppo, Sac

    return Sac(policy) if method == "sac" else Ppo(policy)
