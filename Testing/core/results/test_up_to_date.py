"""A batch that has nothing to compute loads no network, and one that cannot compute changes nothing."""

import subprocess
import sys

import pytest
import torch

import wholelung
from wholelung.errors import ModelError
from wholelung.results.batch import BatchOptions, run_batch
from wholelung.results.directory import read_results


@pytest.mark.parametrize("model", [None, str(wholelung.BUNDLED_MODELS["lateral"])], ids=["bundled", "given"])
def test_up_to_date_command_imports_neither_torch_nor_scipy(patients, tmp_path, model):
    run_batch([patients / "case0.nrrd"], tmp_path / "out", BatchOptions(model=model))
    code = "import sys, wholelung.cli; assert not wholelung.cli.main(); assert not {'torch', 'scipy'} & {*sys.modules}"
    arguments = ["segment", patients / "case0.nrrd", "--out", tmp_path / "out", *(["--model", model] if model else [])]
    assert b"1 of 1 cases are up to date" in subprocess.check_output([sys.executable, "-c", code, *arguments])


def test_unusable_model_archives_nothing(patients, tmp_path):
    records = run_batch([patients / "case0.nrrd"], tmp_path / "out", BatchOptions())
    torch.save(torch.load(wholelung.BUNDLED_MODEL, weights_only=True) | {"weights": {}}, tmp_path / "model.pt")
    with pytest.raises(ModelError, match="damaged"):
        run_batch([patients / "case0.nrrd"], tmp_path / "out", BatchOptions(model=str(tmp_path / "model.pt")))
    assert read_results(tmp_path / "out") == records
