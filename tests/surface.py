"""Describes the public surface of the vlashift that is imported. Run on a release, it prints the file to store."""

import inspect
import io
import json
import re
from contextlib import redirect_stdout, suppress
from importlib.metadata import entry_points

import gymnasium as gym

import vlashift

COMMANDS = "demo doctor list show explain eval report compare replay record train refine serve bench"
IDS = ("vlashift/Libero-v0", "vlashift/Robosuite-v0")


def flags(command):
    (script,) = entry_points(group="console_scripts", name="vlashift")
    with redirect_stdout(io.StringIO()) as text, suppress(SystemExit):
        script.load()([command, "--help"])
    return sorted(set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text.getvalue())))


def parameters(function):
    """Each one's name, kind and default."""
    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, None if each.default is each.empty else repr(each.default)] for each in found]


def methods(owner):
    members = inspect.getmembers(owner, inspect.isfunction)
    ours = [(name, member) for name, member in members if member.__module__.startswith("vlashift")]
    return {name: member for name, member in ours if name == "__init__" or not name.startswith("_")}


def public_objects():
    modules = (vlashift, vlashift.wrappers)
    found = {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}
    # Users meet these without importing them.
    env = gym.make(IDS[1], cameras=[]).unwrapped
    run = vlashift.evaluate("idle", "robosuite/Lift", episodes=1, max_steps=1, renderer="fast")
    return found | {"env": type(env), "scene": type(env.scene), "scene.look": type(env.scene.look), "run": type(run)}


def signatures():
    found = {}
    for name, public in public_objects().items():
        found[name] = parameters(public) if inspect.isfunction(public) else []
        if inspect.isclass(public):
            # Only the exported classes are built by users.
            is_built = name.startswith("vlashift.")
            called = {key: method for key, method in methods(public).items() if is_built or key != "__init__"}
            found |= {f"{name}.{key}": parameters(method) for key, method in called.items()}
    return found


def saved_spec(env_id):
    with gym.make(env_id, shifts=["layout", "light"], renderer="fast", image_size=32) as env:
        env = vlashift.wrappers.AddNoise(vlashift.wrappers.Paraphrase(env), severity=0.25)
        obs, _ = env.reset(seed=3)
        return {"spec": env.spec.to_json(), "instruction": obs["instruction"], "state": obs["state"].tolist()}


if __name__ == "__main__":
    surface = {
        "flags": {command: flags(command) for command in COMMANDS.split()},
        "signatures": signatures(),
        "specs": {env_id: saved_spec(env_id) for env_id in IDS},
    }
    print(json.dumps(surface))
