import shutil

import huggingface_hub
import pytest

from vlashift.cli import main
from vlashift.envs import assets
from vlashift.envs.assets import MissingAssets, checksums, find_assets


def link_into(folder, source):
    shutil.copytree(
        source, folder, copy_function=lambda old, new: type(folder)(new).symlink_to(old), dirs_exist_ok=True
    )


@pytest.fixture
def no_assets(monkeypatch, tmp_path):
    """Act as a machine without the extra, where the download fails. Return the real folder."""

    def offline(*arguments, **options):
        raise ConnectionError

    real = find_assets()
    monkeypatch.delenv("VLASHIFT_ASSETS", raising=False)
    monkeypatch.setattr(assets, "ASSETS_PACKAGE", "a_package_that_is_not_installed")
    monkeypatch.setattr(assets, "CACHE_NAME", str(tmp_path / "libero-assets"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    return real


def test_a_named_folder_is_checked_file_by_file(tmp_path):
    link_into(tmp_path, find_assets())
    assert find_assets(tmp_path) == tmp_path
    changed = tmp_path / list(checksums())[-1]
    changed.unlink()
    with pytest.raises(MissingAssets, match="lacks 1 of LIBERO's 585"):
        find_assets(tmp_path)
    changed.write_text("other")
    with pytest.raises(MissingAssets, match=f"{changed.name} is not LIBERO's file"):
        find_assets(tmp_path)


def test_a_download_is_made_once(no_assets, monkeypatch):
    asked = []

    def download(name, repo_type, local_dir):
        asked.append((name, repo_type))
        link_into(local_dir, no_assets)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert find_assets() == find_assets() != no_assets
    assert asked == [("lerobot/libero-assets", "dataset")]


def test_a_damaged_download_is_made_again(no_assets, monkeypatch, tmp_path):
    name = next(iter(checksums()))
    damaged = tmp_path / "libero-assets" / name
    link_into(tmp_path / "libero-assets", no_assets)
    damaged.unlink()
    damaged.write_text("other")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: damaged.symlink_to(no_assets / name))
    assert (find_assets() / name).read_bytes() == (no_assets / name).read_bytes()


def test_eval_names_the_three_ways(no_assets, tmp_path, capsys):
    assert main(["eval", "--policy", "idle", "--tasks", "libero_goal/8", "--out", str(tmp_path / "run")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert all(way in line for way in ("Hugging Face", "--assets", "[assets]"))


@pytest.mark.slow
def test_the_demo_falls_back_on_robosuite(no_assets, tmp_path, capsys):
    assert main(["demo", "--episodes", "1", "--out", str(tmp_path)]) == 0
    assert "robosuite's scenes" in capsys.readouterr().out.splitlines()[1]
    written = "table.txt", "contact-sheet.png", "random/report.html", "expert/report.html"
    assert all((tmp_path / name).exists() for name in written)
