"""Writers of DICOM test files, whose patient has a name that must not leak."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid

PATIENT = "Quixote"


def build_dataset(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def build_image_dataset(pixels, **attributes):
    """Return a MONOCHROME2 image of [row, column] `pixels`. An attribute of None is left empty."""
    bit_count = pixels.itemsize * 8
    dataset = build_dataset(
        SOPClassUID=CTImageStorage,
        SOPInstanceUID=generate_uid(),
        PatientName=PATIENT,
        PatientID=PATIENT,
        Rows=pixels.shape[0],
        Columns=pixels.shape[1],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=bit_count,
        BitsStored=bit_count,
        HighBit=bit_count - 1,
        PixelRepresentation=int(pixels.dtype.kind == "i"),
    )
    dataset.add_new("PixelData", "OW", pixels.tobytes())
    dataset.update(attributes)
    dataset.preamble = bytes(128)
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def build_series(image, **attributes):
    """Return a CT slice for each k index of `image`, in that order."""
    voxels = sitk.GetArrayFromImage(image)
    directions = np.reshape(image.GetDirection(), (3, 3))
    defaults = {
        "SeriesInstanceUID": generate_uid(),
        "Modality": "CT",
        "ImageOrientationPatient": directions.T[:2].ravel().round(6).tolist(),
        "PixelSpacing": list(image.GetSpacing()[1::-1]),
        "RescaleIntercept": -1024,
        "RescaleSlope": 1,
    }
    datasets = []
    for index, plane in enumerate(voxels):
        position_mm = np.round(image.TransformIndexToPhysicalPoint((0, 0, index)), 4).tolist()
        slice_attributes = defaults | {"ImagePositionPatient": position_mm} | attributes
        datasets.append(build_image_dataset((plane + 1024).astype("<u2"), **slice_attributes))
    return datasets


def write_datasets(datasets, directory):
    """Add the datasets to `directory`, in files that have no suffix, and return the directory."""
    directory.mkdir(parents=True, exist_ok=True)
    for index, dataset in enumerate(datasets, len(list(directory.iterdir()))):
        dataset.save_as(directory / f"IM{index:05}")
    return directory


def write_series(image, directory, *, slices=None, **attributes):
    """Write the k indices `slices` of `image`, with shuffled file names and instance numbers."""
    datasets = build_series(image, **attributes)
    shuffled = [datasets[index] for index in np.random.default_rng(0).permutation(slices or len(datasets))]
    for instance_number, dataset in enumerate(shuffled):
        dataset.InstanceNumber = instance_number
    return write_datasets(shuffled, directory)


def build_enhanced_ct(datasets):
    """Return the slices as one multi-frame image, with a position, rescale and acquisition number for each frame."""

    def copy_attributes(dataset, *keywords):
        return [build_dataset(**{keyword: dataset.get(keyword) for keyword in keywords})]

    shared_group = build_dataset(
        PlaneOrientationSequence=copy_attributes(datasets[0], "ImageOrientationPatient"),
        PixelMeasuresSequence=copy_attributes(datasets[0], "PixelSpacing"),
    )
    frame_groups = [
        build_dataset(
            PlanePositionSequence=copy_attributes(dataset, "ImagePositionPatient"),
            PixelValueTransformationSequence=copy_attributes(dataset, "RescaleIntercept", "RescaleSlope"),
            FrameContentSequence=[build_dataset(FrameAcquisitionNumber=dataset.get("AcquisitionNumber"))],
        )
        for dataset in datasets
    ]
    return build_image_dataset(
        get_pixels(datasets[0]),
        SOPClassUID=EnhancedCTImageStorage,
        SeriesInstanceUID=datasets[0].SeriesInstanceUID,
        Modality="CT",
        SharedFunctionalGroupsSequence=[shared_group],
        PerFrameFunctionalGroupsSequence=frame_groups,
        NumberOfFrames=len(datasets),
        PixelData=b"".join(dataset.PixelData for dataset in datasets),
    )


def get_pixels(dataset):
    """Return a copy of the [row, column] pixels of an uncompressed, unsigned 16-bit image."""
    return np.frombuffer(dataset.PixelData, "<u2").reshape(dataset.Rows, dataset.Columns).copy()


def compress_dataset(dataset, compressor, scratch_path):
    """Compress the pixels losslessly with "RLE", "JPEG" or "JPEG2000"."""
    if compressor == "RLE":
        dataset.compress(pydicom.uid.RLELossless, get_pixels(dataset))
        return
    sitk.WriteImage(sitk.GetImageFromArray(get_pixels(dataset)), scratch_path, True, compressor=compressor)
    compressed = pydicom.dcmread(scratch_path)
    dataset["PixelData"] = compressed["PixelData"]
    dataset.file_meta.TransferSyntaxUID = compressed.file_meta.TransferSyntaxUID
