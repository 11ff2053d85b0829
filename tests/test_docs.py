"""The Python examples of the README and the docs run as they are written."""

import re
import shlex
import subprocess
import sys

import pytest

from tests.support import ROOT, command

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_pages_python_runs(page, tmp_path):
    subprocess.run([sys.executable, "-c", "\n".join(blocks(page, "python"))], cwd=tmp_path, check=True)


def test_bring_your_own_policy(tmp_path):
    page = ROOT / "docs/policies.md"
    example, line = blocks(page, "python")[0], blocks(page, "sh")[0]
    assert len(example.strip().splitlines()) <= 10
    (tmp_path / "my_policy.py").write_text(example)
    table = subprocess.check_output(command(*shlex.split(line.replace("\\\n", ""))[1:]), cwd=tmp_path, text=True)
    assert "my_policy.py:MyPolicy" in table and "error" not in table


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
