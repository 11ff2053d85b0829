import hashlib

import pytest

from tests.support import LIFT, small_run
from vlashift import UsageError, evaluate
from vlashift.experiments.rollout.selection import select_episodes
from vlashift.experiments.suites import SUITES, load_suite

TOML = 'tasks = ["robosuite/Lift"]\nshifts = ["none", "camera@0.5"]\nepisodes = 3\n'
YAML = "tasks: [robosuite/Lift]\nshifts:\n  - none\n  - camera@0.5\nepisodes: 3\n"


def with_conditions_as_text(selection):
    tasks, conditions, episodes, suites = selection
    return tasks, list(map(str, conditions)), episodes, suites


def digest_of(suite_name):
    tasks, shifts, episodes, suites = with_conditions_as_text(select_episodes(suite_name, None, None, None))
    # The text is spelt out, so that the digests depend on a suite's content and on no class's repr.
    text = f"Selection({tasks=}, {shifts=}, {episodes=}, {suites=})"
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def test_a_suite_changes_only_with_its_version():
    digests = {f"{name} v{suite.version}": digest_of(name) for name, suite in SUITES.items()}
    assert digests == {"quick v1": "ae502751", "absvla v1": "57018ce3", "iva v1": "6965ff72", "full v1": "1eb4e2b1"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mine.toml", TOML),
        (
            "mine.TOML",
            "\ufeff# Mine\n\n" + TOML.replace("tasks", "Tasks").replace("camera", "Camera").replace("\n", "\r\n"),
        ),
        ("mine.yaml", YAML),
        ("mine.yaml", f"name:\n{YAML}"),
        ("mine.yml", "\ufeff---\n" + YAML.replace("  - none\n", "  - None\n\n  -\n").replace("[robosuite/Lift]", LIFT)),
    ],
)
def test_a_file_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    selection = select_episodes(None, None, None, tmp_path / name)
    assert with_conditions_as_text(selection) == ([LIFT], ["none", "camera@0.5"], 3, {"mine": 1})


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.toml", "My suite\n" + TOML, "line 1"),
        ("a.toml", TOML.replace(", ", "; "), "line 2"),
        ("a.toml", TOML.replace("tasks", "task"), "unknown key 'task'; choose from name, tasks"),
        ("a.yaml", YAML.replace("camera@0.5", "color: 1"), "no space after"),
        ("a.yaml", YAML.replace("camera@0.5", "light; camera"), "unknown shift 'light; camera'"),
        ("a.yaml", YAML.replace("3", "many"), "whole number"),
        ("a.yaml", "", "keys and values"),
    ],
)
def test_a_broken_file_names_the_cause(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_suite(tmp_path / name)


def test_a_suite_stands_for_its_tasks_and_finds_its_files_beside_it(tmp_path):
    (tmp_path / "words.json").write_text('{"lift the cube": "up with it"}')
    (tmp_path / "mine.toml").write_text('tasks = "robosuite/Lift"\nshifts = "paraphrase:words.json"\nversion = 2')
    run = small_run("idle", str(tmp_path / "mine.toml"), episodes=1)
    assert (run.records[0]["instruction"], run.suites) == ("up with it", {"mine": 2})


def doubling(line, levels=16):
    return "a0: &a0 {k: v}\n" + "".join(line.format(n=level + 1, m=level) for level in range(levels)) + YAML


EXPANDING = {
    "aliases.yaml": doubling("a{n}: &a{n} [*a{m}, *a{m}]\n"),
    "merges.yaml": doubling("a{n}: &a{n} {{<<: [*a{m}, *a{m}]}}\n"),
    "endless.yaml": "tasks: &a [*a]",
    "nested.yaml": "tasks: " + "[" * 900_000,
    "indented.yaml": "tasks:\n" + "- " * 2000 + "a",
    "long.yaml": "tasks: [" + "a," * 20_000 + "]",
    "base-60.yaml": YAML + "version: 1" + ":1" * 20_000,
    "key.toml": "a." * 3000 + "a = 1",
    "quoted.toml": '"=" . ' * 3000 + "a = 1",
    "table.toml": "[" + "a." * 3000 + "a]",
    "inline.toml": "tasks = " + "{a = " * 3000,
    "array.toml": "tasks = " + "[" * 3000,
    "text.toml": 'tasks = "robosuite/Lift"\nshifts = "' + "none+" * 20_000 + '"',
}


@pytest.mark.parametrize("name", EXPANDING)
def test_a_file_that_would_expand_hugely_is_refused_at_a_stated_limit(tmp_path, name):
    (tmp_path / name).write_text(EXPANDING[name])
    with pytest.raises(UsageError, match=rf"{name}: .*the limit of \d"):
        evaluate("idle", suite=tmp_path / name, dry_run=True)


def test_a_repeated_key_is_refused_and_a_small_alias_works(tmp_path):
    (tmp_path / "a.yaml").write_text(YAML + "shifts: light\n")
    with pytest.raises(UsageError, match="line 6 repeats the key 'shifts'"):
        load_suite(tmp_path / "a.yaml")
    (tmp_path / "a.yaml").write_text("<<: {episodes: &few 050, version: *few}\ntasks: robosuite/Lift\n")
    assert load_suite(tmp_path / "a.yaml").version == 50
