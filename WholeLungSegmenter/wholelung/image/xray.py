"""A radiograph that is read from a file: a real X-ray, a CT scout, or a ray sum that was saved earlier."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
import SimpleITK as sitk

from ..errors import InputError, NoLungsError
from .grid import COLUMN, DEPTH, ROW
from .radiograph import WHITE, Radiograph, convert_hu_to_grey
from .volume import LOWEST_HU, Volume, build_itk_image, drop_singleton_dimensions, get_ijk_to_lps

MAX_PIXELS = 80_000_000
MIN_SIDE_PX = 64
# The lungs' enlargement on the detector, between 1.05 for a standing PA view and 1.2 at the bedside.
DEFAULT_MAGNIFICATION = 1.1
# The kind of a scout, and of its model, by view.
SCOUT_KINDS = {"frontal": "scout", "lateral": "scout-lateral"}
# Where a scout's X-ray tube may be, by ray axis: at the start of that axis, or at its end.
TUBE_SIDES = {DEPTH: ("anterior", "posterior"), COLUMN: ("right", "left")}
# The weights of red, green and blue in ITU-R BT.601.
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
# A saved ray sum is as thick as its CT, and any other slice is much thinner than this.
_MIN_RAY_LENGTH_MM = 100
# Direction cosines in this range are rounding in a header, or an angle of under 1 degree.
_NEGLIGIBLE_COSINES = (1e-4, 0.017)


@dataclass(frozen=True, eq=False)
class XRay(Radiograph):
    """A radiograph whose `pixels` are upright, in any unit.

    `slab` is axial for an image without patient coordinates, as in Slicer.

    Attributes:
        magnification: A length in the image divided by the same length in the patient.
        spacing_source: Where the pixel spacing comes from: "PixelSpacing", "ImagerPixelSpacing" or
            "NominalScannedPixelSpacing" for DICOM, "header" for any other image, and "" unless `has_scale`.
        stored_shape: The [k, j, i] shape of the input.
        stored_to_lps: The 4 x 4 index-to-LPS matrix of the input, which results are written with.
        upright_to_lps: The same, after the rotation or flip that the input's orientation tag prescribes.
        source_distance_mm: A scout's distance from the source to the isocentre, if its header states one.
        tube_side: One of a scout's TUBE_SIDES if its header states it, and otherwise "".
    """

    _: KW_ONLY
    magnification: float
    spacing_source: str
    stored_shape: tuple[int, ...]
    stored_to_lps: np.ndarray
    upright_to_lps: np.ndarray
    source_distance_mm: float | None = None
    tube_side: str = ""

    @classmethod
    def from_array(
        cls,
        stored_kji: np.ndarray,
        stored_to_lps: np.ndarray,
        *,
        upright_to_lps: np.ndarray | None = None,
        has_scale: bool | None = None,
        magnification: float | None = None,
        spacing_source: str = "header",
    ) -> "XRay":
        """Orient a stored array upright.

        Args:
            stored_kji: The pixels as [k, j, i], with one axis of size 1. A fourth axis holds colour channels.
            stored_to_lps: The 4 x 4 index-to-LPS matrix, in millimetres.
            upright_to_lps: See the class. The default is `stored_to_lps`.
            has_scale: Whether the spacing is known. By default it is, unless the image has no patient coordinates
                and a spacing of 1, which readers substitute for a missing one.
            magnification: The default is 1 with patient coordinates, and `DEFAULT_MAGNIFICATION` without.
            spacing_source: See the class.

        Raises:
            InputError: If the image is oblique, too large or too small.
        """
        check_radiograph_size(stored_kji.shape[:3])
        if upright_to_lps is None:
            upright_to_lps = stored_to_lps
        grey = convert_to_grey(stored_kji) if stored_kji.ndim == 4 else stored_kji
        grey = _replace_non_finite(grey)
        upright_to_lps = _align_with_axes(upright_to_lps, grey.shape)
        volume = Volume.from_array(grey, upright_to_lps, is_mask=True)
        if not np.may_share_memory(volume.voxels, grey):
            raise InputError("The radiograph lies obliquely to the patient's axes. Align it with them first.")
        radiograph = Radiograph(volume.voxels.squeeze(), volume.grid)
        has_patient_coordinates = radiograph.ray_axis != ROW
        if has_scale is None:
            has_scale = has_patient_coordinates or not np.allclose(radiograph.grid.spacing_mm, 1)
        return cls(
            radiograph.pixels,
            radiograph.slab,
            has_scale,
            magnification=magnification or (1 if has_patient_coordinates else DEFAULT_MAGNIFICATION),
            spacing_source=spacing_source if has_scale else "",
            stored_shape=grey.shape,
            stored_to_lps=stored_to_lps,
            upright_to_lps=upright_to_lps,
        )

    @classmethod
    def from_image(cls, image: sitk.Image) -> "XRay":
        """Return a copy of a 2D or single-slice SimpleITK image. See `from_array`."""
        image = convert_to_3d(image)
        return cls.from_array(sitk.GetArrayFromImage(image), get_ijk_to_lps(image))

    @property
    def modality(self) -> str:
        """Either "scout", if the image has patient coordinates, or "xray"."""
        return "xray" if self.ray_axis == ROW else "scout"

    @property
    def is_scout(self) -> bool:
        """Whether the image has patient coordinates and a known scale, and is no saved ray sum."""
        return self.ray_axis != ROW and self.has_scale and not self.is_ray_sum

    @property
    def kind(self) -> str:
        """The kind of model that reads the image: "scout", "scout-lateral", the view of a saved ray sum, or "xray"."""
        if self.is_scout:
            return SCOUT_KINDS[self.view]
        if self.is_ray_sum:
            return self.view
        if self.ray_axis == COLUMN:
            raise InputError("The image is a lateral view without a pixel spacing. A lateral scout needs one.")
        return "xray"

    @property
    def is_ray_sum(self) -> bool:
        """Whether the image is a ray sum that was saved earlier."""
        is_thick = self.ray_axis != ROW and self.slab.spacing_mm[self.ray_axis] >= _MIN_RAY_LENGTH_MM
        if not is_thick or self.pixels.dtype.kind != "f":
            return False
        min_grey = float(convert_hu_to_grey(np.array(LOWEST_HU)))
        return bool(min_grey - 1 <= self.pixels.min() and self.pixels.max() <= WHITE + 1)

    def image_of(self, pixels: np.ndarray) -> sitk.Image:
        """Return an array with the shape of `self.pixels` as an image on the input's grid."""
        return build_itk_image(self.orient_as_stored(pixels), self.stored_to_lps)

    def orient_as_stored(self, pixels: np.ndarray) -> np.ndarray:
        """Return a [k, j, i] copy of an array with the shape of `self.pixels`. This inverts `orient_upright`."""
        stored = np.empty(self.stored_shape, pixels.dtype)
        self.orient_upright(stored)[:] = pixels
        return stored

    def orient_upright(self, stored: np.ndarray) -> np.ndarray:
        """Return a 2D view of an array on the input's grid, such as its mask, oriented like `pixels`."""
        return Volume.from_array(stored.reshape(self.stored_shape), self.upright_to_lps, is_mask=True).voxels.squeeze()


def is_single_slice(size: tuple[int, ...]) -> bool:
    """Return whether an image of `size` is 2D, apart from axes of size 1."""
    return len(size) == 2 or (min(size[:3]) == 1 and set(size[3:]) <= {1})


def convert_to_3d(image: sitk.Image) -> sitk.Image:
    """Return a 2D image as one slice, and any other without its trailing dimensions of size 1."""
    return sitk.JoinSeries([image]) if image.GetDimension() == 2 else drop_singleton_dimensions(image)


def convert_to_grey(channels: np.ndarray) -> np.ndarray:
    """Return the luma of an array whose last axis is grey or RGB, with or without alpha."""
    return np.asarray(channels[..., :3] @ _LUMA_WEIGHTS) if channels.shape[-1] >= 3 else channels[..., 0]


def check_radiograph_size(shape: tuple[int, ...]) -> None:
    """Check the two largest axes of `shape`.

    Raises:
        InputError: If the image has over `MAX_PIXELS` pixels.
        NoLungsError: If a side is under `MIN_SIDE_PX`, as for an icon or a thumbnail.
    """
    short_side_px, long_side_px = sorted(shape)[-2:]
    size_text = f"The image has {short_side_px} x {long_side_px} pixels"
    if short_side_px * long_side_px > MAX_PIXELS:
        raise InputError(f"{size_text}, and the limit is {MAX_PIXELS:,} in all.")
    if short_side_px < MIN_SIDE_PX:
        raise NoLungsError(f"{size_text}. A radiograph has at least {MIN_SIDE_PX} along each side.")


def _align_with_axes(ijk_to_lps: np.ndarray, shape_kji: tuple[int, ...]) -> np.ndarray:
    """Return `ijk_to_lps` without a negligible rotation about the image's centre."""
    steps_mm = ijk_to_lps[:3, :3]
    spacing_mm = np.linalg.norm(steps_mm, axis=0)
    is_negligible = np.abs(steps_mm) < _NEGLIGIBLE_COSINES[1] * spacing_mm
    if not (is_negligible & (np.abs(steps_mm) > _NEGLIGIBLE_COSINES[0] * spacing_mm)).any():
        return ijk_to_lps
    aligned = ijk_to_lps.copy()
    aligned[:3, :3][is_negligible] = 0
    aligned[:3, 3] += (steps_mm - aligned[:3, :3]) @ (np.array(shape_kji[::-1]) - 1) / 2
    return aligned


def _replace_non_finite(pixels: np.ndarray) -> np.ndarray:
    """Return `pixels` with NaN and infinities replaced by the lowest finite value."""
    if pixels.dtype.kind != "f":
        return pixels
    is_finite = np.isfinite(pixels)
    if is_finite.all():
        return pixels
    return np.where(is_finite, pixels, pixels[is_finite].min() if is_finite.any() else 0)
