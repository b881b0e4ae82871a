"""A mask gives the same label however a tool encoded and named it."""

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

import phantom
import wholelung
import xrays
from wholelung.cases.collection import collect_cases
from wholelung.errors import InputError
from wholelung.evaluation.metrics import compute_dsc
from wholelung.io.masks import read_mask
from wholelung.io.raster import read_raster_image
from wholelung.reference.mask_values import select_xray_lung_values
from wholelung.reference.user_mask import build_xray_label

CT = phantom.build_chest((4, 4, 4))
IS_LUNG = np.abs(sitk.GetArrayFromImage(CT) - phantom.LUNG_HU) < 30
IS_LEFT = np.arange(IS_LUNG.shape[2]) > 50
IS_TISSUE = sitk.GetArrayFromImage(CT) > -500
LOBES = IS_LUNG * (1 + IS_LEFT + 2 * (np.arange(len(IS_LUNG)) > 45)[:, None, None])


def write_volume(path, voxels, **metadata):
    image = phantom.replace_voxels(CT, voxels)
    for key, value in metadata.items():
        image.SetMetaData(key, str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path)
    return path


def segment_with_mask(path):
    result = wholelung.segment(CT, mask=path)
    assert result.examination.lung_volume_ml == pytest.approx(IS_LUNG.sum() * 0.064, rel=0.03)
    return " ".join(warning for warning in result.doubts if "mask" in warning)


def describe_segments(*segments):
    keys = ("ID", "Name", "Layer", "LabelValue")
    return {
        f"Segment{index}_{key}": value
        for index, segment in enumerate(segments)
        for key, value in zip(keys, (index, *segment), strict=True)
    }


def build_multi_organ_map():
    organs = IS_TISSUE * (20 + np.arange(len(IS_LUNG)) // 4)[:, None, None]
    return np.where(IS_LUNG, 9 + LOBES, organs).astype(np.uint8)


@pytest.mark.parametrize(
    "voxels",
    [
        IS_LUNG.astype(np.uint8) * 255,
        (~IS_LUNG).astype(np.uint8),
        np.where(IS_LUNG, 1, -1024).astype(np.int16),
        np.where(IS_LUNG, 1, np.nan).astype(np.float32),
        ndimage.gaussian_filter(IS_LUNG * 0.98 + 0.01, 1).astype(np.float32),
        ndimage.gaussian_filter(IS_LUNG * np.uint8(255), 1),
        LOBES.astype(np.uint8),
        build_multi_organ_map(),
    ],
    ids=["255", "inverted", "padding", "NaN", "probability", "8-bit probability", "lobes", "TotalSegmentator"],
)
def test_volume_encodings(tmp_path, voxels):
    assert segment_with_mask(write_volume(tmp_path / "mask.nrrd", voxels)) == ""


def test_unnamed_organ_is_ignored_and_named(tmp_path):
    path = write_volume(tmp_path / "mask.nii.gz", (IS_LUNG * 3 + IS_TISSUE).astype(np.uint8))
    assert "Read as lung: 3. Ignored as other structures: 1." in segment_with_mask(path)


def test_label_map_without_lung_is_refused(tmp_path):
    path = write_volume(tmp_path / "mask.nrrd", (IS_TISSUE * (1 + IS_LEFT)).astype(np.uint8))
    with pytest.raises(InputError, match=r"None of the mask's values \(1, 2\)"):
        wholelung.segment(CT, mask=path)


def test_segment_names_select_lungs(tmp_path):
    layers = np.stack([IS_LUNG | IS_TISSUE, IS_LUNG * (1 + IS_LEFT) + 3 * IS_TISSUE], axis=-1).astype(np.uint8)
    metadata = describe_segments(("Body", 0, 1), ("Lung_R", 1, 1), ("left lung", 1, 2), ("Lung tumour", 1, 3))
    assert segment_with_mask(write_volume(tmp_path / "mask.seg.nrrd", layers, **metadata)) == ""


def test_directory_of_lobes(tmp_path):
    for value, name in enumerate(["lower_lobe_right", "lower_lobe_left", "upper_lobe_right", "upper_lobe_left"], 1):
        write_volume(tmp_path / f"lung_{name}.nii.gz", (value == LOBES).astype(np.uint8))
    for name in ("liver", "lung_vessels", "pulmonary_vein"):
        write_volume(tmp_path / f"{name}.nii.gz", IS_TISSUE.astype(np.uint8))
    assert segment_with_mask(tmp_path) == ""


def test_dense_vessels_do_not_split_a_lung(tmp_path):
    voxels = sitk.GetArrayFromImage(CT)
    is_right_lung = IS_LUNG & ~IS_LEFT
    voxels[:, :, 38][is_right_lung[:, :, 38]] = 200
    mask_path = write_volume(tmp_path / "mask.nrrd", is_right_lung.astype(np.uint8))
    assert wholelung.segment(phantom.replace_voxels(CT, voxels), mask=mask_path).label.max() == 1


def apply_palette(sides, mode):
    image = Image.fromarray(sides)
    image.putpalette([68, 1, 84, 255, 0, 0, 0, 255, 0, 0, 255, 0])
    return image.convert(mode)


RASTER_ENCODERS = {
    "sides.png": Image.fromarray,
    "inverted.png": lambda sides: Image.fromarray((sides == 0) * np.uint8(255)),
    "palette.png": lambda sides: apply_palette(sides, "P"),
    "colours.png": lambda sides: apply_palette(sides, "RGB"),
    "colours.jpg": lambda sides: apply_palette(sides, "RGB"),
    "alpha.png": lambda sides: Image.fromarray(np.dstack([sides * 0] * 3 + [(sides > 0) * np.uint8(128)])),
    "grey.jpg": lambda sides: Image.fromarray(sides.clip(max=2) * 127),
    "antialiased.png": lambda sides: Image.fromarray(ndimage.gaussian_filter((sides > 0) * np.uint8(255), 2)),
    "1-bit.tif": lambda sides: Image.fromarray(sides > 0),
}


@pytest.fixture
def sides():
    return xrays.simulate_xray()[1]


@pytest.fixture
def xray(tmp_path):
    Image.fromarray(xrays.simulate_8_bit_xray()).save(tmp_path / "image.png")
    return read_raster_image(tmp_path / "image.png")


@pytest.mark.parametrize("name", RASTER_ENCODERS)
def test_raster_encodings(tmp_path, sides, xray, name):
    RASTER_ENCODERS[name](sides).save(tmp_path / name)
    user_mask = select_xray_lung_values(read_mask(tmp_path / name))
    assert compute_dsc(build_xray_label(user_mask, xray), sides) > 0.99
    assert not user_mask.warnings


@pytest.mark.parametrize("max_side_value", [1, 2])
def test_heart_is_not_lung(tmp_path, sides, xray, max_side_value):
    sides = sides * (np.abs(np.arange(sides.shape[1]) - sides.shape[1] // 2) > 25)
    labels = sides.clip(max=max_side_value)
    labels[200:330, 160:300][sides[200:330, 160:300] == 0] = 5
    Image.fromarray(labels).save(tmp_path / "mask.png")
    user_mask = select_xray_lung_values(read_mask(tmp_path / "mask.png"))
    assert compute_dsc(build_xray_label(user_mask, xray), sides) == 1
    assert "Ignored as other structures: 5." in user_mask.warnings[0]


def test_lung_zones_are_refused_as_ambiguous(tmp_path, sides):
    zones = (sides > 0) * (sides.clip(max=2) + 2 * (np.arange(len(sides)) // 130)[:, None])
    Image.fromarray(zones.astype(np.uint8)).save(tmp_path / "mask.png")
    with pytest.raises(InputError, match=r"ambiguous which of the mask's values \(1, 2, 3, 4, 5, 6\)"):
        select_xray_lung_values(read_mask(tmp_path / "mask.png"))


def test_masks_match_cases_by_usual_names(tmp_path):
    expected = {
        "a": "A.nii.gz",
        "b": "b_mask.nrrd",
        "c": "c-lung_seg.seg.nrrd",
        "d_0000": "d.nii.gz",
        "volume-5": "segmentation-5.nii",
        "f": "f",
        "lung_1": "lung_1_mask.nrrd",
    }
    for directory in ("images", "masks/f"):
        (tmp_path / directory).mkdir(parents=True)
    for case_name, mask_name in {**expected, "f": "f/lung_left.nii.gz", "g": "h.nrrd", "a1": "a.png"}.items():
        (tmp_path / "images" / f"{case_name}.nrrd").touch()
        (tmp_path / "masks" / mask_name).touch()
    events = []
    cases = collect_cases([tmp_path / "images"], tmp_path / "masks", events.append)
    assert {case.name: case.mask_path.name for case in cases if case.mask_path} == expected
    assert events[-1].message == "Masks that match no case: h.nrrd."


def test_masks_beside_images_are_not_cases(tmp_path):
    for name in ("a.nrrd", "a_mask.nrrd", "b.nrrd", "lung_1.nrrd", "lung_1_mask.nrrd"):
        (tmp_path / name).touch()
    cases = collect_cases([tmp_path], tmp_path, [].append)
    assert {case.name: case.mask_path and case.mask_path.name for case in cases} == {
        "a": "a_mask.nrrd",
        "b": None,
        "lung_1": "lung_1_mask.nrrd",
    }
