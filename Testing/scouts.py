"""Scouts simulated from a CT, in memory and as DICOM studies. They share no code with training."""

import functools

import numpy as np
import SimpleITK as sitk
from pydicom.uid import generate_uid
from scipy import ndimage

import wholelung
from dicom_writer import build_image_dataset, write_datasets, write_series
from wholelung.image.grid import RAY_AXES, ROW, Grid
from wholelung.image.volume import Volume, get_ijk_to_lps
from wholelung.image.xray import XRay
from wholelung.projection.fan_beam import FanBeam, project_water_thickness

POST_PROCESSINGS = ("smooth", "edge-enhanced")
SOURCE_DISTANCE_MM = 560
_WIDTH_MM = 512
_VIEWS = {"anterior": "frontal", "posterior": "frontal", "right": "lateral", "left": "lateral"}


@functools.cache
def get_coarse_sample_ct():
    """Return the sample CT at about 3 mm, as axial slices. Callers must not change it."""
    image = sitk.DICOMOrient(sitk.ReadImage(wholelung.SAMPLE_CT), "LPS")
    return sitk.BinShrink(sitk.Clamp(image, lowerBound=-1024), (2, 2, 1))


def build_beam(ct, tube_side="anterior", pixel_mm=2.0):
    """Return the geometry of a scout that has the length of the Volume `ct`, and its centre as the isocentre."""
    ray_axis = RAY_AXES[_VIEWS[tube_side]]
    shape = np.full(3, _WIDTH_MM // pixel_mm)
    shape[ROW] = ct.grid.extent_mm[ROW] // pixel_mm
    shape[ray_axis] = 1
    return FanBeam(Grid.from_centre(ct.grid.centre_mm, shape, np.full(3, pixel_mm)), tube_side, SOURCE_DISTANCE_MM)


def render_scout_image(ct, beam, post_processing="smooth"):
    """Return a 16-bit single-slice image with noise. Edge enhancement is an unsharp mask, as Siemens applies."""
    grid = beam.slab.drop_axis(beam.ray_axis)
    water_mm = project_water_thickness(ct, beam, grid)
    water_mm += np.random.default_rng(0).normal(0, 0.5, water_mm.shape)
    if post_processing == "edge-enhanced":
        water_mm = 2 * (water_mm - 0.75 * ndimage.gaussian_filter(water_mm, np.divide(6, grid.spacing_mm)))
    pixels = (4 * water_mm + 1000).astype(np.int16)
    return Volume(np.expand_dims(pixels, beam.ray_axis), beam.slab).to_image()


def simulate_scout(ct, tube_side="anterior", post_processing="smooth"):
    """Return the scout of the Volume `ct` as an XRay without header attributes."""
    return XRay.from_image(render_scout_image(ct, build_beam(ct, tube_side), post_processing))


def build_scout_dataset(image, **attributes):
    """Return a single-slice image as a DICOM localizer. An attribute of None is left empty."""
    xray = XRay.from_image(image)
    ijk_to_lps = get_ijk_to_lps(image)
    defaults = {
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"],
        "SeriesInstanceUID": generate_uid(),
        "ImagePositionPatient": ijk_to_lps[:3, 3].round(4).tolist(),
        "ImageOrientationPatient": np.reshape(image.GetDirection(), (3, 3)).T[:2].ravel().tolist(),
        "PixelSpacing": list(image.GetSpacing()[1::-1]),
        "DistanceSourceToPatient": SOURCE_DISTANCE_MM,
    }
    return build_image_dataset(xray.orient_as_stored(xray.pixels)[0], **defaults | attributes)


def write_scout(ct_image, directory, tube_side="anterior", **attributes):
    """Add the scout of a SimpleITK CT to `directory`."""
    ct = Volume.from_image(ct_image)
    image = render_scout_image(ct, build_beam(ct, tube_side))
    return write_datasets([build_scout_dataset(image, **attributes)], directory)


def build_study_uids():
    return {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": generate_uid()}


def write_study(ct_image, directory, tube_sides=("anterior",), **attributes):
    """Write a CT to `directory`/ct and its scouts to `directory`/scouts. Return their shared attributes."""
    attributes = build_study_uids() | attributes
    write_series(ct_image, directory / "ct", **attributes)
    for tube_side in tube_sides:
        write_scout(ct_image, directory / "scouts", tube_side, **attributes)
    return attributes


def shift_diaphragm(ct, start_mm, end_mm, shift_mm):
    """Return another breath of the Volume `ct`, whose rows from `end_mm` on lie `shift_mm` nearer the feet.

    The rows between `start_mm` and `end_mm`, which are coordinates along ROW, are stretched.
    """
    positions_mm = ct.grid.get_positions_mm(ROW)
    source_mm = positions_mm - np.interp(positions_mm, [start_mm, end_mm + shift_mm], [0, shift_mm])
    indices = np.round((source_mm - positions_mm[0]) / ct.grid.spacing_mm[ROW]).astype(int)
    return Volume(ct.voxels.take(indices, ROW, mode="clip"), ct.grid)
