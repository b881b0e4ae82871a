"""CT series as scanners, archives and anonymisers write them."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid

import phantom
from dicom_writer import (
    PATIENT,
    build_dataset,
    build_enhanced_ct,
    build_series,
    compress_dataset,
    get_pixels,
    write_datasets,
    write_series,
)
from volumes import assert_same_volume, get_small_ct, read_single_scan
from wholelung.cases.discovery import discover_cases, find_single_case
from wholelung.errors import InputError
from wholelung.image.volume import Volume

CT = get_small_ct()[:, :, 10:30]
OTHER_CT = get_small_ct(1)[:, :, 10:30]


def read_datasets(datasets, directory):
    return read_single_scan(write_datasets(datasets, directory))


def assert_cases_equal(directory, *images):
    cases = discover_cases([directory])
    assert len({case.name for case in cases}) == len({case.origin for case in cases}) == len(images)
    actual = [case.read_scan().voxels.tobytes() for case in cases]
    assert sorted(actual) == sorted(Volume.from_image(image).voxels.tobytes() for image in images)


def set_raw_value(dataset, keyword, value):
    """Write `value` without pydicom's validation."""
    tag = pydicom.tag.Tag(keyword)
    dataset[tag] = pydicom.DataElement(tag, "LO", value, validation_mode=pydicom.config.IGNORE)


def test_shuffled_series(tmp_path):
    assert_same_volume(read_single_scan(write_series(CT, tmp_path / "a" / "b").parent), CT)


@pytest.mark.parametrize("keyword", ["SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "SOPClassUID"])
@pytest.mark.parametrize("state", ["empty", "absent", "constant", "unique"])
def test_anonymised_uids_keep_series_apart(tmp_path, keyword, state):
    for name, image in (("first", CT), ("second", OTHER_CT)):
        datasets = build_series(image)
        for dataset in datasets:
            setattr(dataset, keyword, {"constant": "1.2.3", "unique": uid.generate_uid()}.get(state, ""))
            if state == "absent":
                delattr(dataset, keyword)
        write_datasets(datasets, tmp_path / name)
    assert_cases_equal(tmp_path, CT, OTHER_CT)


@pytest.mark.parametrize(
    "attributes",
    [{"AcquisitionNumber": 2}, {"SeriesNumber": 2}, {"ConvolutionKernel": "B70"}, {"AcquisitionTime": "1201"}],
)
@pytest.mark.parametrize("series_uid", ["1.2.3", ""])
def test_phases_are_separate_cases(tmp_path, attributes, series_uid):
    write_series(CT, tmp_path, SeriesInstanceUID=series_uid)
    write_series(OTHER_CT, tmp_path, SeriesInstanceUID=series_uid, **attributes)
    assert_cases_equal(tmp_path, CT, OTHER_CT)


def test_phases_by_instance_number(tmp_path):
    datasets = build_series(CT, SeriesInstanceUID="1.2") + build_series(OTHER_CT, SeriesInstanceUID="1.2")
    with pytest.raises(InputError, match="different slices at one position"):
        read_datasets(datasets, tmp_path / "unnumbered")
    for index, dataset in enumerate(datasets):
        dataset.InstanceNumber = index
    assert_cases_equal(write_datasets(datasets, tmp_path / "numbered"), CT, OTHER_CT)


@pytest.mark.parametrize("shift_mm", [4, 500], ids=["interleaved", "distant"])
def test_shifted_acquisitions_are_separate_cases(tmp_path, shift_mm):
    shifted = sitk.Image(OTHER_CT)
    shifted.SetOrigin(np.add(CT.GetOrigin(), (0, 0, shift_mm)))
    write_series(CT, tmp_path, SeriesInstanceUID="1.2", AcquisitionNumber=1)
    write_series(shifted, tmp_path, SeriesInstanceUID="1.2", AcquisitionNumber=2)
    assert_cases_equal(tmp_path, CT, OTHER_CT)


@pytest.mark.parametrize(
    "numbers",
    [range(20), np.arange(20) // 4, np.arange(20) // 10, np.arange(20) == 7, np.random.default_rng(0).permutation(20)],
)
def test_contiguous_acquisitions_are_one_case(tmp_path, numbers):
    datasets = build_series(CT)
    for dataset, number in zip(datasets, numbers, strict=True):
        dataset.AcquisitionNumber = int(number)
    assert_same_volume(read_datasets(datasets, tmp_path), CT)


def test_overlap_of_consecutive_acquisitions_is_dropped(tmp_path):
    first = build_series(CT, SeriesInstanceUID="1.2", AcquisitionNumber=1)[:10]
    second = build_series(OTHER_CT, SeriesInstanceUID="1.2", AcquisitionNumber=2)[9:]
    expected = sitk.Image(CT)
    expected[:, :, 10:] = OTHER_CT[:, :, 10:]
    assert_same_volume(read_datasets(first + second, tmp_path), expected)


@pytest.mark.parametrize("indices", [[5], [0, 19], range(20)])
def test_repeated_slices_are_dropped(tmp_path, indices):
    write_series(CT, tmp_path, SeriesInstanceUID="1.2")
    write_series(CT, tmp_path, slices=indices, SeriesInstanceUID="1.2", AcquisitionNumber=5)
    assert_same_volume(read_single_scan(tmp_path), CT)


def test_enhanced_ct_per_frame_rescale_and_phases(tmp_path):
    datasets = build_series(CT, AcquisitionNumber=1) + build_series(OTHER_CT, AcquisitionNumber=2)
    for dataset in datasets[::2]:
        dataset.PixelData = (get_pixels(dataset) * 2 + 200).tobytes()
        dataset.RescaleSlope = 0.5
        dataset.RescaleIntercept = -1124
    cases = discover_cases([write_datasets([build_enhanced_ct(datasets)], tmp_path)])
    for case, image in zip(cases, (CT, OTHER_CT), strict=True):
        assert_same_volume(case.read_scan(), image)


def test_modality_lut(tmp_path):
    table = build_dataset()
    table.add_new("LUTDescriptor", "US", [4096, 0, 16])
    table.add_new("LUTData", "OW", (np.arange(4096, dtype="<u2") * 2).tobytes())
    datasets = build_series(CT, ModalityLUTSequence=[table], RescaleIntercept=None)
    assert_same_volume(read_datasets(datasets, tmp_path), (CT + 1024) * 2)


@pytest.mark.parametrize(("value", "limit", "bits_stored"), [(63536, None, 16), (65535, None, 12), (4000, 4095, 12)])
def test_declared_padding_is_air(tmp_path, value, limit, bits_stored):
    datasets = build_series(CT, BitsStored=bits_stored, HighBit=bits_stored - 1)
    for dataset in datasets:
        pixels = get_pixels(dataset)
        pixels[:5] = value + 7 if limit else value
        dataset.PixelData = pixels.tobytes()
        dataset.add_new("PixelPaddingValue", "US", value)
        dataset.add_new("PixelPaddingRangeLimit", "US", limit)
    expected = sitk.Image(CT)
    expected[:, :5, :] = -1024
    assert_same_volume(read_datasets(datasets, tmp_path), expected)


def test_tissue_with_padding_value_is_kept(tmp_path):
    datasets = build_series(CT)
    for dataset in datasets:
        dataset.add_new("PixelPaddingValue", "US", 1024 - 820)
    assert_same_volume(read_datasets(datasets, tmp_path), CT)


def test_voxel_type_is_int16_if_exact(tmp_path):
    assert read_single_scan(write_series(CT, tmp_path / "plain")).voxels.dtype == np.int16
    metal = sitk.Cast(CT, sitk.sitkInt32)
    metal[20, 20, 10] = 40_000
    assert_same_volume(read_single_scan(write_series(metal, tmp_path / "metal")), metal)
    fractional = write_series(CT, tmp_path / "fractional", RescaleIntercept=-1023.5)
    assert_same_volume(read_single_scan(fractional), sitk.Cast(CT, sitk.sitkFloat32) + 0.5)


def test_rounded_geometry(tmp_path):
    image = sitk.Image(CT)
    image.SetSpacing((0.705, 0.705, 1.25))
    datasets = build_series(image)
    for index, dataset in enumerate(datasets):
        dataset.ImagePositionPatient[2] = round(dataset.ImagePositionPatient[2] + 0.01)
        dataset.PixelSpacing = [0.7049 + 0.0002 * (index % 2)] * 2
        dataset.ImageOrientationPatient = [1, 0.0001 * (index % 3), 0, 0, 0.9999, 0]
    assert_same_volume(read_datasets(datasets, tmp_path), image, tolerance_mm=0.5)


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("SliceThickness", "n/a"),
        ("SpacingBetweenSlices", "0"),
        ("InstanceNumber", "1e999"),
        ("NumberOfFrames", ""),
        ("RescaleSlope", "0"),
        ("RescaleIntercept", "-1024,0"),
        ("ModalityLUTSequence", "x"),
        ("Modality", ""),
        ("SeriesInstanceUID", PATIENT),
    ],
)
def test_malformed_attribute(tmp_path, keyword, value, recwarn, caplog):
    datasets = build_series(CT)
    for dataset in datasets:
        set_raw_value(dataset, keyword, value)
    assert_same_volume(read_datasets(datasets, tmp_path), CT)
    assert PATIENT not in caplog.text + "".join(str(warning.message) for warning in recwarn)


@pytest.mark.parametrize("keyword", ["ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"])
def test_missing_geometry_is_named(tmp_path, keyword):
    with pytest.raises(InputError, match=f"no valid {keyword}"):
        read_single_scan(write_series(CT, tmp_path, **{keyword: None}))


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian]
)
def test_uncompressed_transfer_syntaxes(tmp_path, syntax):
    datasets = build_series(CT)
    for dataset in datasets:
        dataset.file_meta.TransferSyntaxUID = syntax
        if not syntax.is_little_endian:
            dataset.PixelData = get_pixels(dataset).byteswap().tobytes()
    assert_same_volume(read_datasets(datasets, tmp_path), CT)


@pytest.mark.parametrize("compressor", ["RLE", "JPEG", "JPEG2000"])
def test_compressed_transfer_syntaxes(tmp_path, compressor):
    datasets = build_series(CT[:, :, :8], SpacingBetweenSlices=0)
    for dataset in datasets:
        compress_dataset(dataset, compressor, tmp_path / "scratch.dcm")
    assert datasets[0].file_meta.TransferSyntaxUID.is_compressed
    assert_same_volume(read_datasets(datasets, tmp_path / "série 肺"), CT[:, :, :8])
    for dataset in datasets:
        dataset.Rows *= 2
    with pytest.raises(InputError, match="damaged"):
        read_datasets(datasets, tmp_path / "wrong size")


def test_truncated_slice_is_refused(tmp_path):
    path = next(write_series(CT, tmp_path).iterdir())
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="truncated"):
        read_single_scan(tmp_path)


def test_gap_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"gap of 16\.0 mm"):
        read_single_scan(write_series(CT, tmp_path, slices=[*range(10), *range(11, 20)]))


def test_shifted_slices_are_refused(tmp_path):
    datasets = build_series(CT)
    for dataset in datasets[10:]:
        dataset.ImagePositionPatient[0] += 20
    with pytest.raises(InputError, match="shifted"):
        read_datasets(datasets, tmp_path)


def test_uneven_spacing_is_interpolated(tmp_path):
    volume = read_single_scan(write_series(CT, tmp_path, slices=[*range(9), *range(9, 20, 2)]))
    expected = Volume.from_image(CT)
    assert volume.grid == expected.grid
    np.testing.assert_array_equal(volume.voxels[::2], expected.voxels[::2])


@pytest.mark.parametrize(
    ("image_type", "description", "is_derived"),
    [
        (["DERIVED", "SECONDARY", "REFORMATTED", "MIN IP"], "", True),
        (["DERIVED", "PRIMARY", "AXIAL", "CT_SOM5 MIP"], "", True),
        (["DERIVED", "SECONDARY"], "Lung_MinIP_10mm", True),
        (["DERIVED", "SECONDARY", "REFORMATTED", "AVERAGE"], "COR", False),
        (["ORIGINAL", "PRIMARY", "AXIAL"], "Chest with MIP", False),
    ],
)
def test_slab_projection_is_derived(tmp_path, image_type, description, is_derived):
    write_series(CT, tmp_path, ImageType=image_type, SeriesDescription=description)
    assert find_single_case(tmp_path).is_derived == is_derived


def test_original_is_preferred_to_slab_projection(tmp_path):
    write_series(OTHER_CT, tmp_path, ImageType=["DERIVED", "SECONDARY", "AXIAL", "MINIP"])
    write_series(CT, tmp_path)
    assert_same_volume(read_single_scan(tmp_path), CT)


def test_signed_12_bit_values(tmp_path):
    datasets = build_series(CT, PixelRepresentation=1, BitsStored=12, HighBit=11, RescaleIntercept=0)
    voxels = sitk.GetArrayFromImage(CT)
    for dataset, plane in zip(datasets, voxels, strict=True):
        dataset.PixelData = (plane & 0x0FFF).tobytes()
    assert_same_volume(read_datasets(datasets, tmp_path), phantom.replace_voxels(CT, voxels))
