"""An X-ray simulated from the sample CT, with its true lung field, in the forms that users bring."""

import functools

import numpy as np
import SimpleITK as sitk
from PIL import Image
from pydicom.uid import DigitalXRayImageStorageForPresentation
from scipy import ndimage

import wholelung
from dicom_writer import write_series
from wholelung.image.grid import resample_array
from wholelung.io.images import read_volume
from wholelung.reference.examination import examine_ct

PIXEL_MM = 0.8


def simulate_exposure(ct, grid):
    """Parallel rays, with scatter, on a 12-bit logarithmic detector. It shares no code with training."""
    water_mm = (ct.voxels.clip(min=-1000) / 1000 + 1).sum(axis=1) * ct.grid.spacing_mm[1]
    transmitted = np.exp(-0.02 * resample_array(water_mm, ct.grid.frontal, grid))
    scatter = 0.3 * ndimage.gaussian_filter(transmitted.clip(max=0.05), np.divide(32, grid.spacing_mm))
    density = -np.log(transmitted.clip(max=0.3) + scatter)
    return ((density - density.min()) / np.ptp(density) * 4095).astype(np.uint16)


@functools.cache
def simulate_xray():
    """Return 12-bit pixels with dense parts bright, the label, and the CT's examination."""
    ct = read_volume(wholelung.SAMPLE_CT)
    examination, _ = examine_ct(ct)
    grid = examination.radiograph.grid.with_spacing(PIXEL_MM)
    pixels = simulate_exposure(ct, grid)
    sides = [resample_array(examination.label & side > 0, examination.radiograph.grid, grid) > 0.5 for side in (1, 2)]
    return pixels, (sides[0] + 2 * sides[1]).astype(np.uint8), examination


def simulate_8_bit_xray():
    return (simulate_xray()[0] // 16).astype(np.uint8)


def write_dx(pixels, directory, **tags):
    """Write a DX image, and return its path. A tag of None is left empty."""
    image = sitk.GetImageFromArray(pixels[None].astype(np.int16) - 1024)
    dx = {
        "SOPClassUID": DigitalXRayImageStorageForPresentation,
        "Modality": "DX",
        "ImagerPixelSpacing": [PIXEL_MM, PIXEL_MM],
        "RescaleIntercept": 0,
        **dict.fromkeys(("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")),
    }
    return next(write_series(image, directory, **dx | tags).iterdir())


def simulate_scout():
    """Return the X-ray as a coronal slice in the sample CT's coordinates, stored from the feet up."""
    pixels, _, examination = simulate_xray()
    slab = examination.radiograph.slab
    image = sitk.GetImageFromArray((pixels[None] // 8).astype(np.int16) - 100)
    top_mm, right_mm = slab.frontal.with_spacing(PIXEL_MM).origin_mm
    image.SetSpacing((PIXEL_MM, PIXEL_MM, 1))
    image.SetDirection((1, 0, 0, 0, 0, 1, 0, -1, 0))
    image.SetOrigin((right_mm, 0, -top_mm))
    return sitk.DICOMOrient(image, "LSA")


def write_xray_directory(directory, count):
    """Write `count` different X-rays for `--xrays`, with masks of 1 for the right lung and 2 for the left."""
    for subdirectory, pixels in (("images", simulate_8_bit_xray()), ("masks", simulate_xray()[1])):
        (directory / subdirectory).mkdir(parents=True)
        for index in range(count):
            Image.fromarray(pixels[index:]).save(directory / subdirectory / f"xray{index}.png")
    return directory
