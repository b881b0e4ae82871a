"""Training on scouts that are paired with their CTs."""

import numpy as np
import pytest
import SimpleITK as sitk

import phantom
from dicom_writer import write_series
from wholelung.image.grid import find_bounding_box
from wholelung.image.volume import Volume
from wholelung.model.serialisation import load_model
from wholelung.projection.ray_sum import project_ct
from wholelung.training.config import TrainingConfig
from wholelung.training.data.dataset import prepare_dataset
from wholelung.training.engine import train_model
from wholelung.training.run import TrainingRun

DEEPER_BREATH = [
    phantom.Ellipsoid(np.subtract(lung.centre_mm, (0, 0, 12)), np.add(lung.radii_mm, (0, 0, 12)))
    for lung in (phantom.RIGHT_LUNG, phantom.LEFT_LUNG)
]


def write_study(directory, index, **scout_options):
    tags = {"PatientID": f"P{index}", "StudyInstanceUID": f"1.2.{index}", "FrameOfReferenceUID": f"1.3.{index}"}
    write_series(phantom.build_chest((4, 4, 4), index), directory / f"study{index}", **tags)
    ray_sum, _ = project_ct(Volume.from_image(phantom.build_chest((4, 4, 4), 10 + index, **scout_options)))
    scout = sitk.Cast(ray_sum.image_of(ray_sum.water_mm), sitk.sitkInt16)
    write_series(scout, directory / f"study{index}", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], **tags)


@pytest.fixture
def archive(tmp_path):
    write_study(tmp_path / "archive", 1)
    write_study(tmp_path / "archive", 2)
    write_study(tmp_path / "archive", 3, lungs=DEEPER_BREATH)
    return tmp_path / "archive"


def test_other_breath_is_discounted_at_bases_only(archive):
    base_weights = []
    for entry in prepare_dataset(archive, TrainingConfig("scout")):
        if entry.case.modality == "scout":
            rows, columns = find_bounding_box(entry.case.load_images().label > 0)
            weight = entry.case.load_label_weight()
            assert weight[rows.start, columns].min() == pytest.approx(1)
            base_weights.append(weight[rows.stop - 1, columns].max())
    assert min(base_weights) == 0
    assert sorted(base_weights)[1] > 0.7


def test_ray_sum_preset_ignores_scouts(archive):
    assert [entry.case.modality for entry in prepare_dataset(archive, TrainingConfig())] == ["ct"] * 3


@pytest.mark.usefixtures("small_presets")
def test_scout_shares_split_of_its_ct_and_is_trained_on(archive, tmp_path):
    events = []
    model = load_model(
        train_model(archive, tmp_path / "run", TrainingConfig("scout", epochs=1, batch_size=4), events.append)
    )
    run = TrainingRun.open(tmp_path / "run")
    for split in ("train", "validation", "test"):
        ct, scout = run.get_cases(split)
        assert (scout.modality, scout.study_pseudonym) == ("scout", ct.study_pseudonym)
        assert model.find_split(scout.content_hash) == ("" if split == "test" else split)
    assert "Mean test DSC on real scouts" in events[-1].message
