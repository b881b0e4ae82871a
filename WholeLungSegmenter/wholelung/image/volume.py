"""A 3D image in the core's axis order, however it was stored."""

import itertools
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from .grid import AXES_LPS, Grid, compute_ijk_to_lps, get_storage_axes

AIR_HU = -1000
# The lowest value of the 12-bit CT scale. Anything under it is padding outside the field of view.
LOWEST_HU = -1024
MAX_VOXELS = 6_000_000_000
MAX_EXTENT_MM = 3000
MIN_SLICES = 8

# An obliquity that displaces no voxel further than this is rounding in the header.
_ALIGNMENT_TOLERANCE_MM = 0.5
_MIN_RESAMPLED_SPACING_MM = 1.0
# The chest of a premature infant is about 70 mm wide. A 500 mm field of view in centimetres reads as 50 mm.
_MIN_FIELD_OF_VIEW_MM = 75
# Photon-counting CT, the finest in clinical use, has voxels of 0.1 mm.
_MIN_CT_SPACING_MM = 0.08
_INTENSITY_SAMPLES_PER_AXIS = 48
# What exporters add to Hounsfield units to store them unsigned. The last is a rescale intercept applied twice.
_STORAGE_OFFSETS_HU = (1024, 2048, 8192, 32768, -1024)
_AIR_AND_LUNG_RANGE_HU = (-1100, -700)
_SOFT_TISSUE_RANGE_HU = (-150, 150)
# Air and soft tissue each fill more than this fraction of any chest CT.
_MIN_TISSUE_FRACTION = 0.03
# The median of everything above the first value is soft tissue, so it is below the second.
_NON_LUNG_RANGE_HU = (-300, 300)


@dataclass(frozen=True, eq=False)
class Volume:
    """A CT or a 3D mask.

    Attributes:
        voxels: [row, depth, column], usually a view of the caller's memory.
        grid: The geometry of `voxels`.
    """

    voxels: np.ndarray
    grid: Grid

    @classmethod
    def from_array(cls, voxels_kji: np.ndarray, ijk_to_lps: np.ndarray, *, is_mask: bool = False) -> "Volume":
        """Reorder a stored array without a copy. Only an oblique or sheared one is resampled.

        Args:
            voxels_kji: The voxels as [k, j, i].
            ijk_to_lps: The 4 x 4 matrix from voxel indices to LPS coordinates in millimetres.
            is_mask: Whether to accept any slice count, and to resample with nearest-neighbour interpolation.

        Raises:
            InputError: If the array is not a scalar 3D image, or its size or geometry is invalid.
        """
        if voxels_kji.ndim != 3 or voxels_kji.dtype.kind == "c":
            raise InputError(
                f"The image has several values in each voxel (shape {voxels_kji.shape}, type {voxels_kji.dtype}), "
                "as a colour image does. A CT has one."
            )
        check_size(voxels_kji.shape, min_size=1 if is_mask else MIN_SLICES)
        if not np.isfinite(ijk_to_lps).all() or not _has_independent_columns(ijk_to_lps[:3, :3]):
            raise InputError(f"The image's spacing or axis directions are not valid: {ijk_to_lps[:3].tolist()}.")
        steps_mm = AXES_LPS.T @ ijk_to_lps[:3, 2::-1]
        shape = np.array(voxels_kji.shape)
        centre_mm = AXES_LPS.T @ ijk_to_lps[:3, 3] + steps_mm @ (shape - 1) / 2
        extent_mm = np.abs(steps_mm) @ shape
        if extent_mm.max() > MAX_EXTENT_MM and shape.min() > 1:  # A radiograph's lengths may be in pixels.
            raise InputError(
                f"The image is {extent_mm.max():.0f} mm long, and the limit is {MAX_EXTENT_MM} mm. "
                "Its spacing is probably in another unit, such as micrometres. Set the spacing in millimetres."
            )
        cosines = np.abs(steps_mm) / np.linalg.norm(steps_mm, axis=0)
        order = list(max(itertools.permutations(range(3)), key=lambda axes: cosines[range(3), axes].sum()))
        signed_spacing_mm = steps_mm[range(3), order]
        spacing_mm = np.abs(signed_spacing_mm)
        if (extent_mm - spacing_mm * shape[order]).max() / 2 > _ALIGNMENT_TOLERANCE_MM:
            spacing_mm = np.maximum(spacing_mm, _MIN_RESAMPLED_SPACING_MM)
            grid = Grid.from_centre(centre_mm, np.ceil(extent_mm / spacing_mm), spacing_mm)
            check_size(grid.shape)
            return cls(_resample_oblique(voxels_kji, ijk_to_lps, grid, is_mask), grid)
        flips = tuple(slice(None, None, int(sign)) for sign in np.sign(signed_spacing_mm))
        return cls(voxels_kji.transpose(order)[flips], Grid.from_centre(centre_mm, shape[order], spacing_mm))

    @classmethod
    def from_image(cls, image: sitk.Image, *, is_mask: bool = False) -> "Volume":
        """Return a view of a SimpleITK image. See `from_array`."""
        image = drop_singleton_dimensions(image)
        check_dimensions(image.GetDimension())
        # In SimpleITK 2.5.2 a view dangles once its image is collected, so the array's base holds the image.
        base = SimpleNamespace(__array_interface__=sitk.GetArrayViewFromImage(image).__array_interface__, image=image)
        return cls.from_array(np.asarray(base), get_ijk_to_lps(image), is_mask=is_mask)

    def to_image(self) -> sitk.Image:
        """Return a copy as a SimpleITK image in patient coordinates."""
        return build_itk_image(self.voxels.transpose(get_storage_axes(self.grid.shape)), compute_ijk_to_lps(self.grid))

    def resample_nearest(self, grid: Grid) -> np.ndarray:
        """Return an array of `grid.shape` with the nearest voxel to each sample, and 0 outside the volume."""
        result = self.voxels
        for axis, size in enumerate(self.grid.shape):
            offsets_mm = grid.get_positions_mm(axis) - self.grid.origin_mm[axis]
            indices = np.floor(offsets_mm / self.grid.spacing_mm[axis] + 0.501).astype(int)
            if np.array_equal(indices, range(size)):
                continue
            result = result.take(indices, axis, mode="clip")
            np.moveaxis(result, axis, 0)[(indices < 0) | (indices >= size)] = 0
        return result


def build_itk_image(voxels_kji: np.ndarray, ijk_to_lps: np.ndarray) -> sitk.Image:
    """Return a SimpleITK image of a [k, j, i] array and its 4 x 4 index-to-LPS matrix in millimetres."""
    spacing_mm = np.linalg.norm(ijk_to_lps[:3, :3], axis=0)
    image = sitk.GetImageFromArray(voxels_kji)
    image.SetSpacing(spacing_mm)
    image.SetDirection((ijk_to_lps[:3, :3] / spacing_mm).ravel())
    image.SetOrigin(ijk_to_lps[:3, 3])
    return image


def get_ijk_to_lps(image: sitk.Image | sitk.ImageFileReader) -> np.ndarray:
    """Return the 4 x 4 index-to-LPS matrix of an image's first three axes, in millimetres."""
    axis_count = image.GetDimension()
    directions = np.reshape(image.GetDirection(), (axis_count, axis_count))
    ijk_to_lps = np.eye(4)
    spatial_axes = slice(min(axis_count, 3))
    ijk_to_lps[spatial_axes, spatial_axes] = (directions * image.GetSpacing())[spatial_axes, spatial_axes]
    ijk_to_lps[spatial_axes, 3] = image.GetOrigin()[spatial_axes]
    return ijk_to_lps


def drop_singleton_dimensions(image: sitk.Image) -> sitk.Image:
    """Return `image` without its dimensions after the third, if each has size 1."""
    extra_sizes = image.GetSize()[3:]
    if set(extra_sizes) != {1}:
        return image
    return image[(slice(None),) * 3 + (0,) * len(extra_sizes)]


def check_dimensions(dimension_count: int) -> None:
    """Raise InputError unless `dimension_count` is 3."""
    if dimension_count != 3:
        raise InputError(f"The image has {dimension_count} dimensions. A CT has 3, and a radiograph 2.")


def check_size(shape: tuple[int, ...], min_size: int = 1) -> None:
    """Raise InputError if `shape` has over `MAX_VOXELS` voxels, or fewer than `min_size` along an axis."""
    size_text = " x ".join(map(str, shape))
    if np.prod(shape, dtype=float) > MAX_VOXELS:
        raise InputError(f"The image has {size_text} voxels, and the limit is {MAX_VOXELS:,} in all.")
    if min(shape) < min_size:
        raise InputError(f"The image has {size_text} voxels. A CT volume has at least {min_size} along each axis.")


def check_ct_units(ct: Volume) -> None:
    """Raise InputError unless the values of `ct` are Hounsfield units and its spacing is in millimetres."""
    check_hounsfield(ct)
    field_of_view_mm = ct.grid.extent_mm[1:].max()
    if field_of_view_mm < _MIN_FIELD_OF_VIEW_MM or min(ct.grid.spacing_mm) < _MIN_CT_SPACING_MM:
        spacing_text = " x ".join(f"{spacing_mm:.3g}" for spacing_mm in ct.grid.spacing_mm)
        extent_text = " x ".join(f"{extent_mm:.3g}" for extent_mm in ct.grid.extent_mm)
        raise InputError(
            f"The voxel spacing is {spacing_text} mm, so the image measures {extent_text} mm, which is too small for "
            "a chest. The spacing is probably in another unit, such as centimetres or metres. Set it in millimetres."
        )


def check_hounsfield(ct: Volume) -> None:
    """Raise InputError for MR, PET, label maps, 8-bit images and CTs that lost their rescale intercept."""
    strides = tuple(slice(None, None, max(1, size // _INTENSITY_SAMPLES_PER_AXIS)) for size in ct.voxels.shape)
    sample = ct.voxels[strides].astype(float)
    sample = sample[np.isfinite(sample)]
    if sample.size == 0:
        raise InputError("The values are not Hounsfield units: the image holds no finite number.")
    range_text = f"The values run from {sample.min():.6g} to {sample.max():.6g}"
    offset_hu = _find_storage_offset(sample)
    if offset_hu:
        raise InputError(
            f"{range_text}, with air at about {offset_hu + AIR_HU} and soft tissue at about {offset_hu}, so they are "
            f"not Hounsfield units. The CT is probably stored as HU {'+' if offset_hu > 0 else '-'} {abs(offset_hu)}, "
            f"as its rescale intercept was lost or misapplied. Add {-offset_hu} to every value."
        )
    if sample.min() > AIR_HU / 2:
        raise InputError(
            f"{range_text}, with no air (about -1000), so they are not Hounsfield units, or the scan holds no lungs. "
            "MR, PET, label maps and 8-bit or normalised images cannot be used."
        )
    non_lung = sample[sample > _NON_LUNG_RANGE_HU[0]]
    if non_lung.size and np.median(non_lung) > _NON_LUNG_RANGE_HU[1]:
        raise InputError(f"{range_text}, with little soft tissue (about 0), so they are not Hounsfield units.")


def _find_storage_offset(sample: np.ndarray) -> int:
    """Return the offset at which `sample` has the air and soft-tissue peaks of a CT, or 0 if there is none."""
    for offset_hu in (0, *_STORAGE_OFFSETS_HU):
        sample_hu = sample - offset_hu
        has_peaks = all(
            np.mean((sample_hu >= low_hu) & (sample_hu <= high_hu)) > _MIN_TISSUE_FRACTION
            for low_hu, high_hu in (_AIR_AND_LUNG_RANGE_HU, _SOFT_TISSUE_RANGE_HU)
        )
        # A broad histogram, as of MR, has values in both ranges, but its upper half is not concentrated there.
        if has_peaks and np.mean(sample_hu[sample_hu > _NON_LUNG_RANGE_HU[0]] < _SOFT_TISSUE_RANGE_HU[1]) > 0.7:
            return offset_hu
    return 0


def _has_independent_columns(steps_mm: np.ndarray) -> bool:
    lengths_mm = np.linalg.norm(steps_mm, axis=0)
    return bool(lengths_mm.min() > 0 and abs(np.linalg.det(steps_mm / lengths_mm)) > 1e-6)


def _resample_oblique(voxels_kji: np.ndarray, ijk_to_lps: np.ndarray, grid: Grid, is_mask: bool) -> np.ndarray:
    if not is_mask and voxels_kji.dtype.kind == "f":
        voxels_kji = np.fmax(voxels_kji, LOWEST_HU)  # Interpolation would propagate NaN into the body.
    sample_to_lps = np.eye(4)
    sample_to_lps[:3, :3] = (AXES_LPS * grid.spacing_mm)[:, ::-1]
    sample_to_lps[:3, 3] = AXES_LPS @ grid.origin_mm
    sample_to_ijk = np.linalg.inv(ijk_to_lps) @ sample_to_lps
    resampled = sitk.Resample(
        sitk.GetImageFromArray(voxels_kji),
        size=grid.shape[::-1],
        transform=sitk.AffineTransform(sample_to_ijk[:3, :3].ravel(), sample_to_ijk[:3, 3]),
        interpolator=sitk.sitkNearestNeighbor if is_mask else sitk.sitkLinear,
        # Filling with air would make an image that has none pass `check_hounsfield`.
        defaultPixelValue=0 if is_mask else max(float(voxels_kji.min()), AIR_HU),
    )
    return sitk.GetArrayFromImage(resampled)
