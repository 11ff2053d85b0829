"""The Python of the README and the docs runs as it is written, and their commands in smaller amounts."""

import re
import shlex
import subprocess
import sys

import pytest

from tests import policies
from tests.support import ROOT, blocks, command, served, shell_lines
from vlashift.cli import COMMANDS, main, make_parser

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
@pytest.mark.integration
def test_a_pages_python_runs(page, tmp_path):
    subprocess.run([sys.executable, "-c", "\n".join(blocks(page, "python"))], cwd=tmp_path, check=True)


SMALLER = {
    "eval": "--episodes 1 --max-steps 6",
    "search": "--budget 20 --max-steps 6 --workers 1",
    "report": "--videos 0",
    "record": "--episodes 1",
    "train": "--steps 2 --stride 60 --batch 2",
    "refine": "--steps 1 --validation 1 --episodes 1 --max-steps 6",
}
TESTED_ELSEWHERE = ("serve", "my_policy.py", "vlashift_smudge", "--model iva", "lerobot", "runs/act", "--python")
LONG_RECIPE = ("demos/", "--precision bf16")
ONLY_PARSED = (*TESTED_ELSEWHERE, *LONG_RECIPE)


def commands_of(page):
    lines = shell_lines(page)
    return [line.removeprefix("vlashift ").removesuffix(" &") for line in lines if line.startswith("vlashift ")]


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name)
@pytest.mark.integration
def test_a_pages_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with served(policies.Still) as address:
        for line in commands_of(page):
            words = shlex.split(line.replace("localhost:8000", address))
            make_parser().parse_args(words)
            if not any(mark in line for mark in ONLY_PARSED):
                smaller = "" if "--from" in words else SMALLER.get(words[0], "")
                assert main([*words, *smaller.split()]) == 0, line


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example(name, capsys):
    with pytest.raises(SystemExit):
        main([name, "--help"])
    example = shlex.split(capsys.readouterr().out.rpartition("example:")[2])
    assert make_parser().parse_args(example[1:]).run_command is COMMANDS[name].run


@pytest.mark.integration
def test_bring_your_own_policy(tmp_path):
    page = ROOT / "docs/policies.md"
    example = blocks(page, "python")[0]
    line = blocks(page, "sh")[0]
    assert len(example.strip().splitlines()) <= 10
    (tmp_path / "my_policy.py").write_text(example)
    table = subprocess.check_output(command(*shlex.split(line.replace("\\\n", ""))[1:]), cwd=tmp_path, text=True)
    assert "my_policy.py:MyPolicy" in table and "error" not in table


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
