import pytest
import SimpleITK as sitk

import phantom
import wholelung
import xrays
from wholelung.errors import InputError


def segment_with_spacing(spacing_mm):
    image = sitk.GetImageFromArray(xrays.simulate_8_bit_xray())
    image.SetSpacing((spacing_mm, spacing_mm))
    return wholelung.segment(image)


@pytest.mark.parametrize("spacing_mm", [0.08, 2.0])
def test_impossible_xray_spacing_is_ignored(spacing_mm):
    result = segment_with_spacing(spacing_mm)
    assert (result.prediction.volume_ml, result.scan_range()) == (None, None)
    assert "outside the human range" in " ".join(result.doubts)


def test_child_sized_lungs_are_reported_with_warning():
    result = segment_with_spacing(0.35)
    assert 100 < result.prediction.volume_ml < 1200
    assert "implausible for an adult" in " ".join(result.doubts)


def test_impossible_ct_is_refused():
    ct = phantom.build_chest((4, 4, 4))
    ct.SetSpacing((4, 4, 12))
    with pytest.raises(InputError, match=r"lung height of 6\d\d mm.*spacing"):
        wholelung.segment(ct)
