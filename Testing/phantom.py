"""An analytic chest with known answers, and what misleads a labeller in real scans: couch, arm, trachea and gas."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

LUNG_HU = -820
BODY_RADII_MM = (150, 100)
EFFECTIVE_DIAMETER_MM = 2 * np.sqrt(np.prod(BODY_RADII_MM))
ORIGIN_MM = (-200, -140, -170)
EXTENT_MM = (440, 280, 320)


@dataclass(frozen=True)
class Ellipsoid:
    """An ellipsoid along the LPS axes."""

    centre_mm: tuple
    radii_mm: tuple

    @property
    def volume_ml(self):
        return 4 / 3 * np.pi * np.prod(self.radii_mm) / 1000

    def contains(self, *position_mm):
        axes = zip(position_mm, self.centre_mm, self.radii_mm, strict=True)
        return sum(((coordinate - centre) / radius) ** 2 for coordinate, centre, radius in axes) < 1

    def project_onto(self, image):
        """Return the frontal projection on the grid of a single-slice image, shape [row, column]."""
        columns, rows = np.meshgrid(*map(np.arange, image.GetSize()[:2]))
        steps_mm = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        x = image.GetOrigin()[0] + steps_mm[0, 0] * columns + steps_mm[0, 1] * rows
        z = image.GetOrigin()[2] + steps_mm[2, 0] * columns + steps_mm[2, 1] * rows
        return self.contains(x, self.centre_mm[1], z)


RIGHT_LUNG = Ellipsoid((-72, 0, 10), (52, 66, 110))
LEFT_LUNG = Ellipsoid((72, 0, 20), (46, 62, 100))
STOMACH = Ellipsoid((70, 0, -112), (30, 30, 26))


def build_chest(spacing_mm=(2, 2, 2), seed=0, lungs=(RIGHT_LUNG, LEFT_LUNG)):
    """Return the phantom as an image in LPS. Each seed gives other noise, and so another patient."""
    axes_mm = [ORIGIN_MM[axis] + np.arange(0, EXTENT_MM[axis], spacing_mm[axis]) for axis in range(3)]
    z, y, x = np.meshgrid(*axes_mm[::-1], indexing="ij", sparse=True)
    hu = np.full((z.size, y.size, x.size), -1000, np.int16)

    def paint_mask(mask, value_hu):
        hu[np.broadcast_to(mask, hu.shape)] = value_hu

    paint_mask((x / BODY_RADII_MM[0]) ** 2 + (y / BODY_RADII_MM[1]) ** 2 < 1, 30)  # The trunk.
    paint_mask(np.hypot(x - 180, y) < 32, 30)  # An arm.
    paint_mask((np.abs(x) < 190) & (y > 99) & (y < 105), 100)  # The couch.
    paint_mask(np.hypot(x, y - 65) < 18, 600)  # The spine.
    for lung in lungs:
        paint_mask(lung.contains(x, y, z), LUNG_HU)
    if lungs:
        trachea = (np.hypot(x, y) < 9) & (z > 50)
        bronchi = (np.hypot(y, z - 50) < 7) & (np.abs(x) < 34)
        paint_mask(trachea | bronchi, -990)
        paint_mask(STOMACH.contains(x, y, z), -1000)
    image = sitk.GetImageFromArray(hu + np.random.default_rng(seed).integers(-12, 13, hu.shape, np.int16))
    image.SetSpacing([float(spacing) for spacing in spacing_mm])
    image.SetOrigin(ORIGIN_MM)
    return image


def replace_voxels(image, voxels):
    """Return `voxels` as an image with the geometry of `image`."""
    modified = sitk.GetImageFromArray(voxels)
    modified.CopyInformation(image)
    return modified


def paint_regions(image, *regions):
    """Return a modified copy of a phantom. A region is a predicate of the LPS position in mm, and its value in HU."""
    voxels = sitk.GetArrayFromImage(image)
    axes = zip(image.GetOrigin(), image.GetSpacing(), image.GetSize(), strict=True)
    axes_mm = [origin + spacing * np.arange(size) for origin, spacing, size in axes]
    z, y, x = np.meshgrid(*axes_mm[::-1], indexing="ij", sparse=True)
    for contains, value_hu in regions:
        voxels = np.where(contains(x, y, z), value_hu, voxels)
    return replace_voxels(image, voxels.astype(np.int16))


def write_patients(directory, count):
    directory.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        sitk.WriteImage(build_chest((4, 4, 4), seed=index), directory / f"case{index}.nrrd")
    return directory
