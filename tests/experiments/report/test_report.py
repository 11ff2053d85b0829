import csv
import html
import os
import re
import shutil
import subprocess

import imageio.v3 as iio
import numpy as np
import pytest

from tests.support import LIFT, made_up_run, small_run
from vlashift.experiments.report import write_report
from vlashift.experiments.report.replay import Replayer
from vlashift.experiments.rollout.settings import Job

AWKWARD = r'=1+1 <script>document.title="ran"</script> <b>bold</b> & \input{x} $5_a^b 100% #1 ' + "long" * 40
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")

# Loads the report in a frame of a given width, and writes down what the browser made of it.
PROBE = """<iframe src="report.html" style="width: {width}px; height: 800px; border: 0"></iframe><pre></pre>
<script>onload = () => {{
  const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify([
    page.documentElement.scrollWidth <= {width}, page.title != "ran", page.scripts.length,
    [...page.images].map(image => image.naturalWidth > 0), page.querySelectorAll("video").length,
  ]) + page.body.innerText;
}}</script>"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with (folder / "words.csv").open("w") as file:
        csv.writer(file).writerows([("original", "paraphrase"), ("lift the cube", AWKWARD)])
    conditions = [
        "none",
        f"paraphrase:{folder / 'words.csv'}",
        "light@0.5",
        "light@1",
        "false-premise:removed",
        "blind",
    ]
    made = small_run("expert", LIFT, conditions, max_steps=None, out=folder)
    write_report(made, folder, videos=2)
    return made


@pytest.mark.integration
@pytest.mark.skipif(not CHROMIUM, reason="no Chromium")
@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_fits_and_text_stays_text(run, tmp_path, width):
    shutil.copy(run.folder / "report.html", tmp_path)
    (tmp_path / "probe.html").write_text(PROBE.format(width=width))
    flags = "--headless --disable-gpu --allow-file-access-from-files --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --disable-quic"
    if os.geteuid() == 0:
        flags += " --no-sandbox"
    arguments = [*flags.split(), f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", tmp_path / "probe.html"]
    dom = subprocess.run([CHROMIUM, *arguments], capture_output=True, text=True, timeout=120).stdout
    probed = html.unescape(re.search(r"<pre>(.*?)</pre>", dom, re.DOTALL)[1])
    assert probed.startswith("[true,true,0,[true],2]")
    assert all(words in probed for words in (AWKWARD, "privileged", "may ignore its cameras", "False premises"))


def test_the_page_loads_nothing_from_elsewhere(run):
    sources = re.findall(r'(?:src|href)="(.{5})', (run.folder / "report.html").read_text())
    assert set(sources) == {"data:"}


def test_a_spreadsheet_would_run_no_cell(run):
    with (run.folder / "episodes.csv").open() as file:
        assert "'" + AWKWARD in {row["instruction"] for row in csv.DictReader(file)}


def test_latex_is_escaped(tmp_path):
    write_report(made_up_run(tmp_path, {"none": [True], r"a_b & \input{x} 5%": [False]}, policy="$#"), tmp_path, 0)
    latex = (tmp_path / "conditions.tex").read_text()
    assert r"a\_b \& \textbackslash{}input\{x\} 5\% & 1 &" in latex and r"\caption{\$\#" in latex


def test_a_run_with_nothing_that_counts_still_has_a_report(tmp_path):
    page = write_report(made_up_run(tmp_path, {"none": ["invalid"], "light": ["error"]}, reason="why"), tmp_path)
    assert "1 x invalid: why" in page.read_text()


def test_a_replay_shows_the_frames_that_the_policy_saw():
    seen = []

    def policy(obs):
        seen.append(obs["image"])
        return np.ones(7)

    run = small_run(policy, LIFT, "layout+camera", 1, image_size=256)
    replayer = Replayer(run)
    job = Job(LIFT, "layout+camera", 0)
    np.testing.assert_array_equal(replayer.frames(job)[:-1], seen)
    assert iio.imread(replayer.video([job, job]), extension=".mp4", plugin="FFMPEG").shape[1:] == (256, 512, 3)
