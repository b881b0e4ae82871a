"""The label and its warnings, on the phantom."""

import itertools

import numpy as np
import pytest
import SimpleITK as sitk

import phantom
from phantom import paint_regions
from wholelung.errors import InputError, NoLungsError
from wholelung.evaluation.metrics import compute_dsc
from wholelung.image.grid import Grid
from wholelung.image.masks import LEFT, RIGHT
from wholelung.image.volume import Volume
from wholelung.reference.examination import examine_ct
from wholelung.reference.hidden_lung import find_hidden_lung
from wholelung.reference.lungs import Lungs

PHANTOM_LUNGS = {RIGHT: phantom.RIGHT_LUNG, LEFT: phantom.LEFT_LUNG}


def examine_image(image, **options):
    return examine_ct(Volume.from_image(image), **options)[0]


def project_ellipsoid(ellipsoid, examination):
    return ellipsoid.project_onto(examination.radiograph.image_of(examination.label))


def compute_min_side_dsc(examination):
    return min(
        compute_dsc(examination.label & side, project_ellipsoid(lung, examination))
        for side, lung in PHANTOM_LUNGS.items()
    )


def remove_front_wall(chest, length_mm):
    """Leave 5 mm of wall in front of the right lung, over `length_mm` of its height."""
    lung_and_wall = phantom.Ellipsoid(phantom.RIGHT_LUNG.centre_mm, np.add(phantom.RIGHT_LUNG.radii_mm, 5))

    def is_in_front(x, y, z):
        return (x < -15) & (y < 0) & (np.abs(z - 30) < length_mm / 2) & ~lung_and_wall.contains(x, y, z)

    return paint_regions(chest, (is_in_front, -1000))


def fill_with_gas(*ellipsoids):
    image = phantom.build_chest((3, 3, 3), lungs=ellipsoids)
    voxels = sitk.GetArrayFromImage(image)
    return phantom.replace_voxels(image, np.where(voxels < -500, -1000, voxels))


@pytest.fixture(scope="module")
def expected(chest):
    return examine_image(chest)


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setattr("wholelung.reference.labeller.has_torch", lambda: False)


def test_label_excludes_trachea_and_gas(expected):
    assert compute_min_side_dsc(expected) > 0.98
    assert not expected.label[project_ellipsoid(phantom.STOMACH, expected)].any()
    image = expected.radiograph.image_of(expected.label)
    assert image[image.TransformPhysicalPointToIndex((0, 0, 100))] == 0
    assert expected.doubts == ()
    assert expected.label_version == "2"


def test_lateral_label(chest):
    examination = examine_image(chest, view="lateral")
    z = -examination.radiograph.grid.get_positions_mm(0)[:, None]
    y = examination.radiograph.grid.get_positions_mm(1)
    for side, lung in PHANTOM_LUNGS.items():
        assert compute_dsc(examination.label & side, lung.contains(lung.centre_mm[0], y, z)) > 0.98


def test_sobel_label_close_to_default(chest, expected):
    examination = examine_image(chest, label_method="sobel", projection="paper")
    assert 0.95 < compute_dsc(examination.label, expected.label) < 1


def test_volumes_and_body_size(expected):
    assert expected.lung_volume_right_ml == pytest.approx(phantom.RIGHT_LUNG.volume_ml, rel=0.02)
    assert expected.lung_volume_left_ml == pytest.approx(phantom.LEFT_LUNG.volume_ml, rel=0.02)
    assert expected.lung_volume_ml == expected.lung_volume_right_ml + expected.lung_volume_left_ml
    assert expected.body.effective_diameter_mm == pytest.approx(phantom.EFFECTIVE_DIAMETER_MM, rel=0.025)
    assert not expected.body.is_cut


def test_enclosed_tumour_is_lung_but_not_aerated(chest, expected):
    tumour = phantom.Ellipsoid((-72, 0, 10), (22, 22, 22))
    examination = examine_image(paint_regions(chest, (tumour.contains, 40)))
    assert examination.lung_volume_ml == pytest.approx(expected.lung_volume_ml, abs=2)
    assert expected.aerated_volume_ml - examination.aerated_volume_ml == pytest.approx(tumour.volume_ml, rel=0.05)


def test_gas_behind_blurred_diaphragm_is_not_lung(chest):
    diaphragm = phantom.Ellipsoid((71, 0, -83), (16, 16, 7))
    examination = examine_image(paint_regions(chest, (diaphragm.contains, -500)))
    assert np.mean(examination.label[project_ellipsoid(phantom.STOMACH, examination)] > 0) < 0.1


@pytest.mark.usefixtures("without_torch")
def test_bronchus_in_dense_base_is_not_gas(chest):
    bronchus = phantom.Ellipsoid((-72, 0, -88), (6, 6, 6))
    speckled_hu = np.random.default_rng(0).choice([-700, -500], chest.GetSize()[::-1])
    dense_base = (lambda x, y, z: phantom.RIGHT_LUNG.contains(x, y, z) & (z < -50), speckled_hu)
    examination = examine_image(paint_regions(chest, dense_base, (bronchus.contains, -950)))
    assert examination.label[project_ellipsoid(bronchus, examination)].all()


@pytest.mark.usefixtures("without_torch")
@pytest.mark.parametrize("height_mm", [85, -45])
def test_detached_air_space_is_kept(chest, expected, height_mm):
    layer = (lambda x, y, z: phantom.RIGHT_LUNG.contains(x, y, z) & (np.abs(z - height_mm) < 4), 10)
    examination = examine_image(paint_regions(chest, layer))
    assert compute_dsc(examination.label, expected.label) > 0.995


@pytest.mark.usefixtures("without_torch")
def test_label_without_torch_is_marked(chest, expected):
    examination = examine_image(chest)
    np.testing.assert_array_equal(examination.label, expected.label)
    assert examination.label_version == "2-threshold"
    assert "simpler label" in examination.doubts[0]


def test_short_thin_wall_loses_no_lung(chest):
    assert compute_min_side_dsc(examine_image(remove_front_wall(chest, 35))) > 0.98


@pytest.mark.usefixtures("without_torch")
def test_lung_lost_behind_thin_wall_is_flagged(chest):
    examination = examine_image(remove_front_wall(chest, 80))
    assert compute_min_side_dsc(examination) < 0.95
    assert "may lack part of a lung" in examination.doubts[0]


def test_round_field_of_view_is_flagged(chest):
    examination = examine_image(paint_regions(chest, (lambda x, y, _: np.hypot(x, y) > 112, -2000)))
    assert compute_min_side_dsc(examination) > 0.9
    assert examination.cut_at == ("right", "left")


def test_cut_body_is_flagged(chest):
    assert examine_image(chest[32:168]).body.is_cut


def test_cut_lung_is_flagged(chest):
    assert "The scan cuts off the lung at the bottom." in examine_image(chest[:, :, 60:]).doubts


def test_missing_lung_is_flagged():
    examination = examine_image(phantom.build_chest(lungs=[phantom.RIGHT_LUNG]))
    assert "The left lung is missing or holds no air." in examination.doubts


def test_axis_order_and_flips_change_nothing():
    image = phantom.build_chest((4, 5, 4.5))
    expected = examine_image(image)
    all_flips = itertools.product((False, True), repeat=3)
    for flips, order in zip(all_flips, itertools.cycle(itertools.permutations(range(3))), strict=False):
        examination = examine_image(sitk.Flip(sitk.PermuteAxes(image, order), flips))
        np.testing.assert_allclose(examination.radiograph.pixels, expected.radiograph.pixels, atol=1e-3)
        np.testing.assert_array_equal(examination.label, expected.label)
        assert examination.radiograph.slab.origin_mm == pytest.approx(expected.radiograph.slab.origin_mm)
        assert examination.content_hash == expected.content_hash


def test_oblique_ct_is_projected_in_patient_coordinates(chest):
    rotation = sitk.Euler3DTransform((0, 0, 0), 0.2, 0.1, -0.25)
    origin_mm = rotation.TransformPoint((-230, -190, -190))
    oblique = sitk.Resample(
        chest, (240, 190, 190), sitk.Transform(), sitk.sitkLinear, origin_mm, (2, 2, 2), rotation.GetMatrix(), -1000
    )
    assert compute_min_side_dsc(examine_image(oblique)) > 0.975


@pytest.mark.parametrize("padding", [np.int16(-2048), np.int32(-3024), np.float32("nan"), np.float64("-inf")])
def test_padding_counts_as_air(chest, expected, padding):
    voxels = sitk.GetArrayFromImage(chest).astype(padding.dtype)
    voxels[:, :12] = padding
    examination = examine_image(phantom.replace_voxels(chest, voxels))
    np.testing.assert_allclose(examination.radiograph.pixels, expected.radiograph.pixels, atol=0.7)
    np.testing.assert_array_equal(examination.label, expected.label)


@pytest.mark.parametrize(
    "convert_hu",
    [
        pytest.param(lambda hu: hu + 1024, id="no intercept"),
        pytest.param(lambda hu: (hu > -500).astype("u1"), id="label map"),
        pytest.param(lambda hu: hu / 1000, id="normalised"),
        pytest.param(lambda hu: hu * np.nan, id="all NaN"),
        pytest.param(lambda hu: np.abs(hu + 1000).astype("u2") // 2, id="MR"),
        pytest.param(lambda hu: np.exp(hu / 500, dtype="f4") * 900, id="PET"),
        pytest.param(lambda hu: (hu // 8 + 128).clip(0, 255).astype("u1"), id="8-bit"),
    ],
)
def test_other_units_are_refused(chest, convert_hu):
    with pytest.raises(InputError, match="not Hounsfield units"):
        examine_image(phantom.replace_voxels(chest, convert_hu(sitk.GetArrayFromImage(chest))))


def test_no_lungs_is_refused():
    with pytest.raises(NoLungsError, match="No lungs"):
        examine_image(phantom.build_chest((4, 4, 4), lungs=()))


def test_bowel_gas_alone_is_refused():
    with pytest.raises(NoLungsError, match="like bowel gas"):
        examine_image(fill_with_gas(phantom.Ellipsoid((-70, 0, -60), (45, 45, 60))))


def test_litres_of_gas_are_flagged():
    examination = examine_image(fill_with_gas(*PHANTOM_LUNGS.values()))
    assert any("may be bowel gas" in warning for warning in examination.doubts)


def test_hidden_lung_needs_30_mm_of_organs():
    sides = np.zeros((30, 60, 30), np.uint8)
    sides[:, 10:50, :10] = RIGHT
    sides[:, 10:50, 20:] = LEFT
    sides[10:20, 10:30, 20:] = 0  # A heart of 40 mm.
    sides[20:, 10:24, :10] = 0  # A dome of 28 mm.
    grid = Grid(sides.shape, (2, 2, 2), (0, 0, 0))
    hidden = find_hidden_lung(Lungs(sides, sides, grid), sides.max(axis=1), grid.frontal)
    assert np.array_equal(np.argwhere(hidden.mask)[[0, -1]], [[10, 20], [19, 29]])
    assert hidden.area_share == pytest.approx(1 / 6)
    assert hidden.volume_share == pytest.approx(10 * 20 * 10 / np.count_nonzero(sides))
