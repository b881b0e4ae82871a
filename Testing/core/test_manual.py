import json
import shlex

import pytest
import SimpleITK as sitk

import manual
import phantom
from wholelung.cases.manifest import read_manifest
from wholelung.cli import main


@pytest.fixture(autouse=True)
def change_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.usefixtures("small_presets")
def test_documented_commands(tmp_path):
    phantom.write_patients(tmp_path / "scans", 4)
    for line in manual.get_snippet("scripting.md", "Command line").splitlines():
        assert main(shlex.split(line)[1:]) == 0, line
    assert json.loads((tmp_path / "mine" / "statistics.json").read_text())["comparison"]["count"] == 1


def test_documented_python_example():
    exec(manual.get_snippet("scripting.md", "Python"), {})
    assert sitk.GetArrayFromImage(sitk.ReadImage("prediction.nrrd")).any()


def test_documented_manifest(tmp_path):
    (table := tmp_path / "cases.csv").write_text(manual.get_snippet("training.md", "Data and split"))
    assert {entry.split for entry in read_manifest(table).values()} == {"train", "validation", "test"}


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for link in manual.get_links(page):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in manual.get_anchors(target), link
