"""A writer for each kind of input. It takes an empty directory, and returns the file that Slicer would be given."""

import numpy as np
import SimpleITK as sitk
from PIL import ExifTags, Image

import phantom
import xrays
from dicom_writer import write_series

CT = phantom.build_chest((4, 4, 4))
STUDY_UID = "1.2.3"


def write_image(image, path):
    path.parent.mkdir(exist_ok=True)
    sitk.WriteImage(image, path)
    return path


def write_raster(image, path, **options):
    path.parent.mkdir(exist_ok=True)
    image.save(path, **options)
    return path


def write_rotated_png(directory):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return write_raster(Image.fromarray(np.rot90(xrays.simulate_8_bit_xray())), directory / "x.png", exif=exif)


def write_dx(directory, transform=np.asarray, **tags):
    return xrays.write_dx(transform(xrays.simulate_xray()[0]), directory, StudyInstanceUID=STUDY_UID, **tags)


INPUT_WRITERS = {
    "NRRD CT": lambda directory: write_image(CT, directory / "x.nrrd"),
    "NIfTI CT": lambda directory: write_image(sitk.DICOMOrient(CT, "RAI"), directory / "x.nii.gz"),
    "DICOM CT": lambda directory: next(write_series(CT, directory, StudyInstanceUID=STUDY_UID).iterdir()),
    "PNG": lambda directory: write_raster(Image.fromarray(xrays.simulate_8_bit_xray()), directory / "x.png"),
    "PNG with EXIF": write_rotated_png,
    "TIFF with DPI": lambda directory: write_raster(
        Image.fromarray(xrays.simulate_8_bit_xray()), directory / "x.tif", dpi=(96, 96)
    ),
    "magnified DX": lambda directory: write_dx(directory, EstimatedRadiographicMagnificationFactor=1.25),
    "mirrored DX": lambda directory: write_dx(directory, np.fliplr, PatientOrientation=["R", "F"]),
    "rotated DX": lambda directory: write_dx(directory, np.rot90, PatientOrientation=["F", "R"]),
    "DX with PixelSpacing": lambda directory: write_dx(directory, ImagerPixelSpacing=None, PixelSpacing=[0.8, 0.8]),
    "padded DX": lambda directory: write_dx(
        directory, lambda pixels: np.pad(pixels, 30, constant_values=30000), PixelPaddingValue=30000
    ),
    "MONOCHROME1": lambda directory: write_dx(directory, Modality="CR", PhotometricInterpretation="MONOCHROME1"),
    "localizer": lambda directory: next(
        write_series(
            xrays.simulate_scout(),
            directory,
            StudyInstanceUID=STUDY_UID,
            ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"],
        ).iterdir()
    ),
}


def get_comparable_columns(row):
    """Omit the case name, and the keys that only the scene has."""
    return {
        name: value for name, value in row.items() if name not in ("case", "device", "corrected", "prediction_edited")
    }
