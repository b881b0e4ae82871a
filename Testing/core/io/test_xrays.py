"""Radiographs that come without a CT."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import ExifTags, Image

import wholelung
import xrays
from dicom_writer import PATIENT, write_series
from wholelung.cli import main
from wholelung.errors import InputError, NoLungsError
from wholelung.evaluation.metrics import compute_comparable_dsc, compute_dsc
from wholelung.image.masks import SIDES
from wholelung.io.images import read_volume
from wholelung.report.writer import write_report
from wholelung.results.directory import read_results
from wholelung.utils.csv_files import read_csv


@pytest.fixture(scope="module")
def clean():
    return wholelung.segment(sitk.GetImageFromArray(xrays.simulate_xray()[0]))


def save_raster(pixels, path, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


def get_stored_mask(result):
    return sitk.GetArrayFromImage(result.radiograph.image_of(result.prediction.mask))[0]


def assert_same_sides(mask, expected, min_dsc=0.99):
    assert min(compute_dsc(mask & side, expected & side) for side in SIDES) > min_dsc


def test_xray_prediction(clean):
    _, label, examination = xrays.simulate_xray()
    assert_same_sides(clean.prediction.mask, label, 0.9)
    assert clean.hidden.area_share == pytest.approx(examination.hidden.area_share, abs=0.06)
    assert (clean.dsc, clean.scan_range(), clean.prediction.volume_ml) == (None, None, None)


@pytest.mark.parametrize("name", ["8.png", "16.PNG", "16.tif", "float.tiff", "rgb.jpg", "rgba.png", "palette.png"])
@pytest.mark.parametrize("is_negative", [False, True])
def test_raster_format_and_polarity(clean, tmp_path, name, is_negative):
    pixels = 4095 - xrays.simulate_xray()[0] if is_negative else xrays.simulate_xray()[0]
    kind = name.partition(".")[0]
    raster_image = Image.fromarray(
        {"16": pixels, "float": pixels / np.float32(4095)}.get(kind, (pixels // 16).astype("u1"))
    )
    mode = {"rgb": "RGB", "rgba": "RGBA", "palette": "P"}.get(kind, raster_image.mode)
    raster_image.convert(mode).save(tmp_path / name, dpi=(300, 300))
    result = wholelung.segment(tmp_path / name)
    assert_same_sides(get_stored_mask(result), clean.prediction.mask)
    assert result.prediction.volume_ml is None


@pytest.mark.parametrize("side_px", [160, 2500])
def test_image_size(clean, tmp_path, side_px):
    raster_image = Image.fromarray(xrays.simulate_8_bit_xray()).resize((side_px, side_px), Image.Resampling.BICUBIC)
    mask = wholelung.segment(save_raster(np.asarray(raster_image), tmp_path / "x.png")).prediction.mask
    assert mask.shape == (side_px, side_px)
    restored = Image.fromarray(mask).resize(clean.prediction.mask.shape[::-1], Image.Resampling.NEAREST)
    assert_same_sides(np.asarray(restored), clean.prediction.mask, 0.97)


@pytest.mark.parametrize("grey", [0, 255])
def test_wide_border(clean, grey):
    padded = np.pad(xrays.simulate_8_bit_xray(), ((60, 400), (250, 150)), constant_values=grey)
    mask = wholelung.segment(sitk.GetImageFromArray(padded)).prediction.mask
    assert_same_sides(mask[60:-400, 250:-150], clean.prediction.mask, 0.96)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize(("orientation", "transform"), [(3, lambda a: a[::-1, ::-1]), (6, np.rot90), (5, np.transpose)])
def test_exif_orientation(clean, tmp_path, suffix, orientation, transform):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    file = save_raster(transform(xrays.simulate_8_bit_xray()), tmp_path / f"x{suffix}", exif=exif)
    result = wholelung.segment(file, mask=save_raster(transform(clean.prediction.mask), tmp_path / "mask.png"))
    assert_same_sides(get_stored_mask(result), transform(clean.prediction.mask))
    assert result.dsc > 0.99


@pytest.mark.parametrize(
    ("tags", "transform"),
    [
        ({}, np.asarray),
        ({"Modality": "CR", "PhotometricInterpretation": "MONOCHROME1"}, np.asarray),
        ({"PatientOrientation": ["R", "F"]}, np.fliplr),
        ({"PatientOrientation": ["F", "R"]}, np.rot90),
    ],
)
def test_dicom_orientation_and_polarity(clean, tmp_path, tags, transform):
    pixels, _, examination = xrays.simulate_xray()
    stored = 4095 - pixels if "PhotometricInterpretation" in tags else transform(pixels)
    result = wholelung.segment(xrays.write_dx(stored, tmp_path, **tags))
    assert_same_sides(get_stored_mask(result), transform(clean.prediction.mask))
    assert result.radiograph.image_of(result.prediction.mask).GetSpacing()[:2] == (xrays.PIXEL_MM,) * 2
    assert result.prediction.volume_ml * 1.1**3 == pytest.approx(examination.lung_volume_ml, rel=0.2)


def test_mirrored_xray_is_flagged_and_not_flipped(clean):
    mirrored = wholelung.segment(sitk.GetImageFromArray(xrays.simulate_xray()[0][:, ::-1].copy()))
    assert [any("appears mirrored" in text for text in result.doubts) for result in (clean, mirrored)] == [False, True]
    assert compute_dsc(mirrored.prediction.mask[:, ::-1] == SIDES[0], clean.prediction.mask == SIDES[1]) > 0.98


def test_volume_follows_dicom_scale(tmp_path):
    def predict_volume_ml(name, **tags):
        return wholelung.segment(xrays.write_dx(xrays.simulate_xray()[0], tmp_path / name, **tags)).prediction.volume_ml

    stated = predict_volume_ml("stated", EstimatedRadiographicMagnificationFactor=1.25)
    assert predict_volume_ml("calibrated", PixelSpacing=[xrays.PIXEL_MM / 1.25] * 2) == pytest.approx(stated, rel=0.01)
    assert predict_volume_ml("unknown", ImagerPixelSpacing=None) is None


def test_scout_patient_coordinates(tmp_path):
    expected_mask = wholelung.segment(xrays.simulate_scout()).prediction.mask
    examination = xrays.simulate_xray()[2]
    scout = write_series(xrays.simulate_scout(), tmp_path / PATIENT, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    output_directory = tmp_path / "out"
    assert main(["segment", str(scout), "--out", str(output_directory), "--margin", "12"]) == 0
    (row,) = read_results(output_directory)
    rows_mm = -examination.radiograph.grid.with_spacing(xrays.PIXEL_MM).get_positions_mm(0)
    expected_mm = rows_mm[expected_mask.any(axis=1)][[0, -1]].tolist()
    assert [row.lung_top_mm, row.lung_bottom_mm] == pytest.approx(expected_mm, abs=2)
    assert [row.scan_top_mm, row.scan_bottom_mm] == pytest.approx([row.lung_top_mm + 12, row.lung_bottom_mm - 12])
    prediction = sitk.ReadImage(output_directory / row.case / "prediction.nrrd")
    assert prediction.GetOrigin() == pytest.approx(xrays.simulate_scout().GetOrigin(), abs=1e-3)
    assert_same_sides(
        read_volume(output_directory / row.case / "prediction.nrrd", is_mask=True).voxels[:, 0], expected_mask
    )
    assert not [path for path in output_directory.rglob("*.*") if PATIENT.encode() in bytes(path) + path.read_bytes()]


@pytest.mark.parametrize("view", ["frontal", "lateral"])
def test_saved_ray_sum(tmp_path, view):
    from_ct = wholelung.segment(wholelung.SAMPLE_CT, view=view)
    sitk.WriteImage(from_ct.radiograph.image_of(from_ct.radiograph.pixels), tmp_path / "radiograph.nrrd")
    alone = wholelung.segment(tmp_path / "radiograph.nrrd")
    np.testing.assert_array_equal(alone.prediction.mask, from_ct.prediction.mask)
    assert alone.prediction.volume_ml == pytest.approx(from_ct.prediction.volume_ml)


def make_non_chest_images():
    ct = read_volume(wholelung.SAMPLE_CT).voxels.clip(-1000, 400)
    random = np.random.default_rng(0)
    return {
        "blank": np.zeros((200, 200)),
        "noise": random.random((300, 300)),
        "ramp": np.add.outer(np.arange(200.0), np.arange(300.0)),
        "axial slice": ct[60].astype(float),
        "lateral": np.asarray(Image.fromarray(ct.mean(axis=2).astype("f4")).resize((300, 300))),
        "upside down": xrays.simulate_xray()[0][::-1],
        "abdomen": xrays.simulate_xray()[0][-70:],
    }


@pytest.mark.parametrize("name", make_non_chest_images())
def test_non_chest_is_refused(name):
    with pytest.raises(NoLungsError, match="upright, frontal"):
        wholelung.segment(sitk.GetImageFromArray(make_non_chest_images()[name]))


def test_cropped_lung_is_flagged():
    assert "runs off the image at the bottom" in " ".join(
        wholelung.segment(sitk.GetImageFromArray(xrays.simulate_8_bit_xray()[:230])).doubts
    )


def test_unusable_radiograph_names_cause(tmp_path):
    good = save_raster(xrays.simulate_8_bit_xray(), tmp_path / "good.png")
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:5000])
    pages = save_raster(
        xrays.simulate_8_bit_xray(), tmp_path / "pages.tif", save_all=True, append_images=[Image.open(good)]
    )
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    for path, options, cause in (
        (tmp_path / "cut.png", {}, "truncated"),
        (pages, {}, "2 pages"),
        (tmp_path / "huge.png", {}, "the limit is"),
        (save_raster(xrays.simulate_8_bit_xray()[:40], tmp_path / "strip.png"), {}, "at least 64"),
        (xrays.write_dx(xrays.simulate_xray()[0], tmp_path / "dx", ViewPosition="LL"), {}, "1 lateral radiograph"),
        (good, {"view": "lateral"}, "computed from a CT"),
        (good, {"model": wholelung.BUNDLED_MODEL}, "needs one for X-rays"),
        (good, {"mask": tmp_path / "strip.png"}, "at least 64"),
        (good, {"mask": save_raster(xrays.simulate_8_bit_xray()[:99], tmp_path / "short.png")}, "The mask has"),
    ):
        with pytest.raises(InputError, match=cause):
            wholelung.segment(path, **options)


def test_mixed_batch(patients, tmp_path, capsys):
    save_raster(xrays.simulate_8_bit_xray(), patients / "film.png")
    shutil.copy(patients / "film.png", patients / "scored.png")
    save_raster(np.zeros((90, 90), np.uint8), patients / "logo.png")
    masks = tmp_path / "masks"
    masks.mkdir()
    save_raster(xrays.simulate_xray()[1] * 80, masks / "scored.png")
    output_directory = tmp_path / "out"
    assert main(["segment", str(patients), "--out", str(output_directory), "--masks", str(masks)]) == 0
    assert "Skipped logo" in capsys.readouterr().out
    film, scored = read_csv(output_directory / "results.csv")[4:]
    assert not any(cell for column, cell in (*film.items(), *scored.items()) if column.endswith(("_mm", "_ml")))
    assert (film["dsc"], float(scored["dsc"]) > 0.9) == ("", True)
    assert {path.stem for path in (output_directory / "film").glob("*.nrrd")} == {"radiograph", "prediction", "hidden"}
    groups = write_report(output_directory).groups
    assert (len(groups["ct"].records), len(groups["xray"].records)) == (4, 1)
    assert groups["xray"].summaries["dsc"].count == 1


def test_comparable_dsc():
    visible = np.zeros((10, 9), bool)
    visible[2:6, 1:3] = visible[2:7, 6:8] = True
    whole = visible.copy()
    whole[2:9, 1:8] = True
    assert compute_comparable_dsc(visible, whole) == 1
    whole[0, 1] = whole[9, 0] = True
    assert compute_comparable_dsc(visible, whole) == 2 * 18 / (18 + 20)
