"""`refine`: trains an adapter for a policy, where it breaks.

The command line reads its options from `refine`, and must start quickly. So the large imports are in the function.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import mkdtemp
from typing import TYPE_CHECKING, Any

from vlashift.core.condition import BASELINE
from vlashift.core.errors import UsageError, check_choice, check_integer, require_extra
from vlashift.experiments.evaluation import evaluate

if TYPE_CHECKING:
    from vlashift.experiments.refinement.result import Refinement

UNSHIFTED_SHARE = 0.25
NO_GROUNDER = "none"


def refine(
    policy: Any,
    tasks: str | Iterable[str] | None = None,
    shifts: str | Iterable[str] | None = None,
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
    timeout: float | None = None,
    unshifted: float | None = None,
    grounder: str | None = None,
    offset_scale: float = 1.0,
) -> "Refinement":
    """Train an adapter on a frozen policy, and compare the result with the policy on paired episodes.

    The adapter that does best in validation is kept, of those that do no harm unshifted. If none beats the base, the
    base is kept. The same call again resumes, also with more steps, unless the base or a file has changed since.

    Args:
        policy: The base, which stays as it is, in any form that `eval` takes. It may also be the folder of a run or a
            search, whose policy is then mended, with its settings, where its success drops most.
        tasks: The tasks to train on, such as libero_goal/8, a .bddl file or a folder of them.
        shifts: The conditions to train under, in turn. The default is none.
        method: dagger, to learn from the privileged expert's corrections; grpo, for LoRA weights from RL; dsrl, to
            steer a flow or diffusion policy by its noise; or sac or ppo, for a residual from RL on any policy.
        reward: milestone or sparse.
        steps: The number of simulator steps to train for.
        validation: The number of episodes that choose the adapter, for each task and condition.
        episodes: The number of episodes in the final comparison, for each task and condition, and for no shift.
        seed: The seed of the training.
        max_steps: The step limit of an episode. The default is each task's own.
        renderer: auto, mujoco (stock's pixels, through OpenGL) or fast (the CPU renderer).
        preset: The conventions of a published model: openvla, oft, openpi, lerobot or none.
        workers: The number of processes. The default is 1, or with Ray one for each CPU.
        ray: The address of a running Ray cluster to play on.
        assets: A folder that holds LIBERO's assets.
        out: The adapter's folder. By default the command uses one in runs/ that is named after its options, and the
            function a new temporary one.
        textures: published (the colours of LIBERO's demonstrations) or stock. The default is published.
        actions_per_query: How many of each chunk's actions are run. The default is the policy's, or all.
        python: Run the base in this interpreter, which needs only NumPy.
        timeout: The longest that the base may take to answer, in seconds, after which the episode is left out. The
            default is 600, which allows for a first compilation, and inf sets no limit.
        unshifted: The share of training episodes that have no shift. The default is 0.25. At 0, the adapter is also
            chosen with no regard to harm.
        grounder: What a residual finds the named objects with: learned, a grounder's folder, or none to see no image,
            as by default. With any of these, dagger trains a residual and not LoRA weights, and so suits any policy.
        offset_scale: Shrinks the offsets of sac, ppo or dsrl, and their noise. Try 0.3 for a task that needs a precise
            grasp, or if no training episode succeeds.

    Returns:
        The adapter's folder, the training's history, and the runs of the base and of the refined policy.

    Example:
        >>> import vlashift
        >>> small = dict(steps=1, validation=1, episodes=1, max_steps=3, renderer="fast")
        >>> result = vlashift.refine("idle", "robosuite/Lift", "layout", **small)
        >>> result.refined.settings.shifts
        ['layout', 'none']
    """
    # The logs are shared with training, and would name its extra, which is not enough here.
    with require_extra("refine"):
        import_module("tensorboard")

    from vlashift.agents.interpreter import find_python
    from vlashift.agents.loading import load_policy
    from vlashift.agents.names import (
        IsolatedName,
        grounder_checkpoints,
        rename_from_0_1_0,
        replace_paths,
        works_outside,
    )
    from vlashift.agents.refined.sight import add_own_needs
    from vlashift.experiments.refinement.adapters import ADAPTER_KINDS, AdapterTrainer
    from vlashift.experiments.refinement.probe import check_base
    from vlashift.experiments.refinement.result import Refinement
    from vlashift.experiments.refinement.targets import find_targets
    from vlashift.experiments.results.folders import lock_folder
    from vlashift.experiments.rollout.pool import check_workers
    from vlashift.experiments.rollout.selection import resolve_settings, select_episodes
    from vlashift.experiments.suites import MAX_EPISODES
    from vlashift.experiments.training.claims import stored_recipe

    if targets := find_targets(policy, needs_conditions=not shifts):
        played = targets.settings
        policy = IsolatedName(played.policy) if isinstance(policy, IsolatedName) else played.policy
        tasks = tasks or targets.tasks
        shifts = shifts or targets.conditions
        renderer = played.renderer if renderer == "auto" else renderer
        preset = preset or played.preset
        max_steps = max_steps or played.max_steps
        textures = textures or played.textures
        actions_per_query = actions_per_query or played.actions_per_query
        python = python or played.python
    method = check_choice("method", method, ADAPTER_KINDS)
    reward = check_choice("reward", reward, ("milestone", "sparse"))
    steps = check_integer("steps", steps, 1, 10**12)
    episodes = check_integer("episodes", episodes, 1, MAX_EPISODES)
    workers = check_workers(workers)
    assets = str(assets) if assets else None
    selection = select_episodes(tasks, shifts or BASELINE, check_integer("validation", validation, 1, MAX_EPISODES))
    # A comparison that is too large must be refused now, and not after the training.
    select_episodes(selection.tasks, [*map(str, selection.conditions), BASELINE], episodes)
    if grounder and method == "grpo":
        raise UsageError("grpo adapts what the policy itself sees; --grounder is for --method dagger, sac, ppo or dsrl")
    options: dict[str, Any] = {"model": "residual" if grounder else ADAPTER_KINDS[method], "method": method}
    if not 0 < offset_scale <= 1:
        raise UsageError(f"offset_scale is above 0 and at most 1, and not {offset_scale}")
    if offset_scale != 1:
        if method in ("dagger", "grpo"):
            raise UsageError(f"{method} has no offsets to scale; --offset-scale is for --method sac, ppo or dsrl")
        options["offset_scale"] = offset_scale
    grounder = None if grounder == NO_GROUNDER else grounder
    is_isolated = isinstance(policy, IsolatedName) and works_outside(options)
    stored = stored_recipe(Path(out).expanduser()) if out else {}
    unshifted = stored.get("unshifted", UNSHIFTED_SHARE) if unshifted is None else unshifted
    if not 0 <= unshifted < 1:
        raise UsageError(f"unshifted is a share of the episodes, from 0 to below 1, and not {unshifted}")
    if isinstance(policy, str):
        # The adapter must find its base from any working folder.
        policy = replace_paths(policy, lambda path: Path(path).expanduser().resolve())
        # A training that 0.1.0 began goes on with the base that it had.
        if rename_from_0_1_0(policy) == stored.get("refines"):
            policy = stored["refines"]
        policy = IsolatedName(policy) if is_isolated else str(policy)
    python = find_python(python) if python else None
    base = load_policy(policy, python, timeout, isolate=is_isolated)
    settings = resolve_settings(
        policy,
        replace(base, defaults=add_own_needs(base.defaults)) if grounder else base,
        selection,
        seed=seed,
        max_steps=max_steps,
        renderer=renderer,
        preset=preset,
        textures=textures or stored.get("textures"),
        actions_per_query=actions_per_query,
        python=python,
    )
    folder = Path(out).expanduser() if out else Path(mkdtemp(prefix="vlashift-"))
    options |= {"reward": reward, "unshifted": unshifted}
    if grounder:
        own = grounder_checkpoints(grounder)
        parts = [Path(part).expanduser().resolve() if part in own else part for part in grounder.split("+")]
        options["grounder"] = "+".join(map(str, parts))
    trainer = AdapterTrainer(policy, base, settings, assets, options, folder)

    run = partial(
        evaluate,
        seed=0,
        max_steps=max_steps,
        renderer=settings.renderer,
        preset=settings.preset or "none",
        assets=assets,
        textures=settings.textures,
        actions_per_query=settings.actions_per_query,
        python=python,
        timeout=timeout,
    )
    compare = partial(
        run, tasks=settings.tasks, shifts=[*settings.shifts, BASELINE], episodes=episodes, workers=workers, ray=ray
    )
    with lock_folder(folder):
        trainer.claim()
        check_base(partial(run, policy, settings.tasks[0]), folder)
        refined, history = trainer.train(steps, workers, ray)
        refined = IsolatedName(refined) if is_isolated else refined
        return Refinement(
            folder, history, compare(policy, out=folder / "base"), compare(refined, out=folder / "refined")
        )
