"""Training CTs that are warped onto other patients' lung shapes."""

import numpy as np
import pytest
import SimpleITK as sitk

import phantom
from wholelung.cases.pseudonyms import compute_patient_pseudonym
from wholelung.evaluation.metrics import compute_dsc
from wholelung.model.serialisation import load_model
from wholelung.training.config import TrainingConfig
from wholelung.training.engine import train_model
from wholelung.training.run import TrainingRun

# Against the phantom's own lungs, the right one is shorter and the left one longer, which no scaling can give.
SHAPE_LUNGS = (phantom.Ellipsoid((-72, 0, 25), (52, 66, 95)), phantom.Ellipsoid((72, 0, 8), (46, 62, 112)))


def build_shape_image():
    reference_image = phantom.build_chest((4, 4, 4))
    size = reference_image.GetSize()
    x, y, z = np.meshgrid(*(phantom.ORIGIN_MM[axis] + 4 * np.arange(size[axis]) for axis in range(3)), indexing="ij")
    mask = SHAPE_LUNGS[0].contains(x, y, z) | SHAPE_LUNGS[1].contains(x, y, z)
    return phantom.replace_voxels(reference_image, mask.T.astype(np.uint8))


@pytest.mark.usefixtures("small_presets")
def test_only_valid_shapes_join_train_split(patients, tmp_path):
    (patients / "cases.csv").write_text("case,split\ncase0,test\ncase1,validation\ncase2,train\n")
    shape_directory = tmp_path / "shapes"
    shape_directory.mkdir()
    shape_image = build_shape_image()
    sitk.WriteImage(shape_image, shape_directory / "whole.nrrd")
    sitk.WriteImage(shape_image, shape_directory / "case0.nrrd")
    sitk.WriteImage(shape_image[:, :, 35:], shape_directory / "truncated.nrrd")
    events = []
    config = TrainingConfig(epochs=1, lung_shapes=str(shape_directory))
    model = load_model(train_model(patients, tmp_path / "run", config, events.append))

    messages = [event.message for event in events]
    assert "shapes/case0 is left out. It is named after a validation or test patient." in messages
    assert "shapes/truncated is left out. The shape's lung bases are cut off." in messages
    original_case, warped_case = TrainingRun.open(tmp_path / "run").get_cases("train")
    assert (warped_case.name, warped_case.source_name) == ("shapes/whole", original_case.name)
    assert model.patient_splits[compute_patient_pseudonym("whole")] == "train"

    def compute_shape_dsc(case):
        images = case.load_images()
        label_image = images.radiograph.image_of(images.label)
        return compute_dsc(
            images.label, SHAPE_LUNGS[0].project_onto(label_image) | SHAPE_LUNGS[1].project_onto(label_image)
        )

    assert compute_shape_dsc(original_case) < 0.94
    assert compute_shape_dsc(warped_case) > 0.965
