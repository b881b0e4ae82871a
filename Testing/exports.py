"""Sources for the export tests, and a reference resampling that shares no code with the export."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from dicom_writer import build_series
from volumes import get_small_ct
from wholelung.results.batch import BatchOptions, run_batch

STUDY = {"StudyInstanceUID": "1.2.3", "FrameOfReferenceUID": "1.2.4"}


def segment_input(path, results_directory):
    """Run a batch whose cases all succeed, and return its records."""
    records = run_batch([path], results_directory, BatchOptions())
    assert all(record.is_ok for record in records), records
    return records


def build_tilted_series(tilt_degrees=15):
    """Return the phantom as a gantry-tilted scan shows it: its slices are rotated, and stacked along the table."""
    ct = get_small_ct()
    angle = np.radians(tilt_degrees)
    directions = np.array([[1, 0, 0], [0, np.cos(angle), 0], [0, np.sin(angle), 1]])
    origin_mm = np.add(ct.GetOrigin(), [0, 0, ct.GetOrigin()[1] * np.sin(angle)])
    geometry = {"outputOrigin": origin_mm, "outputSpacing": ct.GetSpacing(), "outputDirection": directions.ravel()}
    return build_series(sitk.Resample(ct, ct.GetSize(), defaultPixelValue=-1000, **geometry), **STUDY)


def sample_mask(path, positions_mm):
    """Return the nearest voxels of a mask file at LPS positions of shape [..., 3]."""
    mask = sitk.ReadImage(path)
    steps_mm = np.reshape(mask.GetDirection(), (3, 3)) * mask.GetSpacing()
    indices = (positions_mm - mask.GetOrigin()) @ np.linalg.inv(steps_mm).T
    # A tie between two voxels is not an error, so the samples are moved off it.
    coordinates = np.moveaxis(indices, -1, 0)[::-1] + 0.001
    return ndimage.map_coordinates(sitk.GetArrayFromImage(mask), coordinates, order=0, mode="grid-constant")


def compute_pixel_positions_mm(dataset):
    """Return the LPS position of each pixel of a DICOM slice, shape [row, column, 3]."""
    steps_mm = np.reshape(dataset.ImageOrientationPatient, (2, 3))[::-1] * np.array(dataset.PixelSpacing)[:, None]
    indices = np.moveaxis(np.indices((dataset.Rows, dataset.Columns)), 0, -1)
    return np.array(dataset.ImagePositionPatient) + indices @ steps_mm


def assert_same_sides(sides, expected, min_dsc=0.99):
    for side in (1, 2):
        masks = (sides & side > 0, expected & side > 0)
        assert 2 * np.sum(masks[0] & masks[1]) / np.sum(masks) >= min_dsc
