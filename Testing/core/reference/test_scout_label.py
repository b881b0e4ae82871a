"""The label, the tube side and the breath mismatch of a scout. No network predicts here."""

from dataclasses import replace

import numpy as np
import pytest

import phantom
import scouts
from wholelung.cases.discovery import discover_cases
from wholelung.cases.scout_pairing import pair_scouts
from wholelung.errors import InputError
from wholelung.evaluation.metrics import compute_dsc
from wholelung.image.masks import LEFT, RIGHT
from wholelung.image.volume import Volume
from wholelung.image.xray import XRay
from wholelung.reference.examination import examine_ct
from wholelung.reference.scout_label import build_scout_reference


@pytest.fixture(scope="module")
def ct():
    return Volume.from_image(scouts.get_coarse_sample_ct())


@pytest.fixture(scope="module")
def examined(ct):
    return examine_ct(ct)


def crop_volume(volume, box):
    return Volume(volume.voxels[box], volume.grid.crop_to(box))


def move_slab(item, offset_mm):
    return replace(item, slab=replace(item.slab, origin_mm=tuple(np.add(item.slab.origin_mm, offset_mm))))


def test_label_is_analytic_shadow_of_phantom(chest):
    ct = Volume.from_image(chest)
    # The lungs lie 90 mm from the isocentre towards the tube, so they are magnified by a fifth.
    beam = move_slab(scouts.build_beam(ct, "posterior"), (0, -90, 0))
    scout = replace(XRay.from_image(scouts.render_scout_image(ct, beam)), source_distance_mm=beam.source_distance_mm)
    reference = build_scout_reference(scout, *examine_ct(ct))

    _, centre_y, centre_x = beam.slab.centre_mm
    angles_rad = (scout.grid.get_positions_mm(1) - centre_x) / beam.source_distance_mm
    distances_mm = np.arange(350, 600)[:, None, None]
    x = centre_x + distances_mm * np.sin(angles_rad)
    y = centre_y + beam.source_distance_mm - distances_mm * np.cos(angles_rad)
    z = -scout.grid.get_positions_mm(0)[:, None]
    for side, lung in ((RIGHT, phantom.RIGHT_LUNG), (LEFT, phantom.LEFT_LUNG)):
        assert compute_dsc(reference.label & side, lung.contains(x, y, z).any(axis=0)) > 0.97
    assert (reference.lung_top_mm, reference.lung_bottom_mm) == pytest.approx((120, -100), abs=3)
    assert (reference.ct_top_mm, reference.ct_bottom_mm) == pytest.approx((149, -171))


@pytest.mark.parametrize("post_processing", scouts.POST_PROCESSINGS)
@pytest.mark.parametrize("tube_side", ["anterior", "posterior", "right", "left"])
def test_same_breath_gives_tube_side_and_no_mismatch(ct, examined, tube_side, post_processing):
    reference = build_scout_reference(scouts.simulate_scout(ct, tube_side, post_processing), *examined)
    assert reference.tube_side == tube_side
    assert reference.breath_mismatch_mm == pytest.approx(0, abs=2)
    assert reference.is_known.all()
    assert reference.warnings == ()


def test_pixels_overrule_wrong_tube_angle(ct, examined):
    scout = replace(scouts.simulate_scout(ct, "posterior"), tube_side="anterior")
    assert build_scout_reference(scout, *examined).tube_side == "posterior"


@pytest.mark.parametrize(
    ("tube_side", "post_processing", "shift_mm", "direction"),
    [
        ("anterior", "edge-enhanced", -30, "higher"),
        ("posterior", "smooth", 40, "lower"),
        ("left", "smooth", 15, "lower"),
    ],
)
def test_breath_mismatch(ct, examined, tube_side, post_processing, shift_mm, direction):
    top_mm = examined[1].lungs.grid.origin_mm[0]
    scout = scouts.simulate_scout(
        scouts.shift_diaphragm(ct, top_mm + 20, top_mm + 160, shift_mm), tube_side, post_processing
    )
    reference = build_scout_reference(scout, *examined)
    assert reference.breath_mismatch_mm == pytest.approx(shift_mm, abs=2)
    side_values_mm = [reference.breath_mismatch_right_mm, reference.breath_mismatch_left_mm]
    assert side_values_mm == ([None] * 2 if scout.view == "lateral" else pytest.approx([shift_mm] * 2, abs=2))
    assert not reference.is_breath_matched
    assert f"mm {direction} on the scout" in " ".join(reference.warnings)


def test_truncated_ct_leaves_label_unknown(ct):
    scout = scouts.simulate_scout(ct)
    reference = build_scout_reference(scout, *examine_ct(crop_volume(ct, np.s_[:65, :, :])))
    np.testing.assert_array_equal(reference.is_known[:, 0], -scout.grid.get_positions_mm(0) >= reference.ct_bottom_mm)
    assert reference.lung_bottom_mm is None
    assert reference.lung_top_mm is not None
    assert reference.breath_mismatch_mm is None
    assert "The CT cuts off the lung at the bottom" in " ".join(reference.warnings)


def test_padded_scout_keeps_true_lung_limits(ct, examined):
    scout = scouts.simulate_scout(ct)
    expected = build_scout_reference(scout, *examined)
    pixels = scout.pixels.copy()
    pixels[:40] = -2048
    reference = build_scout_reference(replace(scout, pixels=pixels), *examined)
    np.testing.assert_array_equal(reference.label, expected.label)
    np.testing.assert_array_equal(reference.is_known, pixels > -2048)
    assert reference.lung_top_mm == expected.lung_top_mm


@pytest.mark.parametrize("offset_mm", [(120, 0, 0), (900, 0, 0), (0, 0, 900)])
def test_other_coordinates_are_refused(ct, examined, offset_mm):
    with pytest.raises(InputError, match="does not match the CT"):
        build_scout_reference(move_slab(scouts.simulate_scout(ct), offset_mm), *examined)


def test_real_pairs(data_directory):
    """The tube sides of GE's laterals are those of 90 degrees, for a patient head first and feet first."""
    studies = ["TCGA-50-5072/20000128", "TCGA-50-5072/20000211", "TCGA-17-Z058/19860928"]
    pairs = pair_scouts(discover_cases(data_directory / "scout-studies" / study for study in studies))
    references = {
        (scout.directory.name, scout.kind): build_scout_reference(scout.read_scan(), *examine_ct(ct.read_ct()))
        for scout, (ct,) in pairs.items()
    }
    assert all(reference.is_aligned for reference in references.values())
    assert {key: (reference.tube_side, reference.is_breath_matched) for key, reference in references.items()} == {
        ("20000128", "scout"): ("anterior", True),
        ("20000128", "scout-lateral"): ("right", True),
        ("20000211", "scout"): ("anterior", False),
        ("20000211", "scout-lateral"): ("left", False),
        ("19860928", "scout"): ("anterior", True),
    }
