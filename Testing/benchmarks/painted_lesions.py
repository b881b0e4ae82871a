"""Test lesions, painted into a real CT at its own resolution. No training code uses this module."""

import numpy as np
from scipy import ndimage

from wholelung.image.grid import COLUMN, DEPTH, ROW
from wholelung.image.masks import LEFT, RIGHT
from wholelung.image.volume import AIR_HU, Volume

DENSE_HU = 35
FLUID_HU = 10
NOISE_HU = 20


class LesionPainter:
    """Paints regions of one CT's lungs.

    Attributes:
        sides: The side mask of the clear lungs, on the CT's grid.
        side: The lung that a one-sided lesion is in.
        height: Each row's position in that lung, from 0 at the apex to 1 at the base.
        depth: Each depth's position in that lung, from 0 at the front to 1 at the back.
    """

    def __init__(self, ct, lungs, side=RIGHT, seed=0):
        self.ct = ct
        self.side = side
        self.sides = lungs.to_volume().resample_nearest(ct.grid)
        self.generator = np.random.default_rng(seed)
        self.lung = self.sides == side
        self.positions_mm = np.meshgrid(*map(ct.grid.get_positions_mm, range(3)), indexing="ij", sparse=True)
        (box,) = ndimage.find_objects(self.lung.astype(np.uint8))
        indices = np.indices(ct.grid.shape, sparse=True)
        self.height = (indices[ROW] - box[ROW].start) / (box[ROW].stop - box[ROW].start)
        self.depth = (indices[DEPTH] - box[DEPTH].start) / (box[DEPTH].stop - box[DEPTH].start)

    def paint(self, region, value_hu, lung=None):
        """Return the CT with `value_hu` and noise in the part of `lung` in `region`, its partial volume included."""
        lung = self.lung if lung is None else lung
        neighbourhood = ndimage.maximum_filter(lung, (3, 5, 5)) & (self.sides == 0)
        mask = (lung | (neighbourhood & (self.ct.voxels < -100))) & region
        voxels = self.ct.voxels.copy()
        voxels[mask] = self.generator.normal(value_hu, NOISE_HU, np.count_nonzero(mask))
        return Volume(voxels, self.ct.grid)

    def paint_band(self):
        return self.paint(np.abs(self.height - 0.45) < 0.05, DENSE_HU)

    def paint_pleural_mass(self):
        """A ball of 80 mm, centred on the lateral pleura at half the lung's height."""
        row = np.abs(self.height - 0.5).argmin()
        depths, columns = np.nonzero(self.lung[row])
        index = columns.argmax() if self.side == LEFT else columns.argmin()
        centre_mm = self.ct.grid.origin_mm + np.multiply((row, depths[index], columns[index]), self.ct.grid.spacing_mm)
        squares_mm2 = [(self.positions_mm[axis] - centre_mm[axis]) ** 2 for axis in (ROW, DEPTH, COLUMN)]
        return self.paint(sum(squares_mm2) < 40**2, DENSE_HU)

    def paint_apex(self):
        return self.paint(self.height < 0.25, DENSE_HU)

    def paint_dependent_layer(self):
        return self.paint(self.depth > 0.8, DENSE_HU, self.sides > 0)

    def paint_lower_lobe(self):
        return self.paint(self.height > 0.95 - 0.75 * self.depth, DENSE_HU)

    def paint_lower_lobes(self):
        return self.paint(self.height > 0.95 - 0.75 * self.depth, DENSE_HU, self.sides > 0)

    def paint_ground_glass(self):
        return self.paint(self.height > 0.4, -300)

    def paint_emphysema(self):
        """Parenchyma of -960 HU in both lungs, with the vessels kept."""
        return self.paint(self.ct.voxels < -700, -960, self.sides > 0)

    def paint_effusion(self):
        """Return the CT, and the region that is no longer lung."""
        region = self.depth + 0.15 * self.height > 0.82
        return self.paint(region, FLUID_HU), region & self.lung

    def paint_pneumothorax(self):
        """Return the CT, and the region that is no longer lung: what is left when the lung moves 30 mm back."""
        shift = round(30 / self.ct.grid.spacing_mm[DEPTH])
        region = self.lung & ~np.roll(self.lung, shift, DEPTH) & (self.depth < 0.5)
        voxels = self.ct.voxels.copy()
        voxels[region] = self.generator.normal(AIR_HU, NOISE_HU, np.count_nonzero(region))
        return Volume(voxels, self.ct.grid), region


DENSE_LESIONS = {
    "band": LesionPainter.paint_band,
    "pleural mass": LesionPainter.paint_pleural_mass,
    "apex": LesionPainter.paint_apex,
    "dependent layer": LesionPainter.paint_dependent_layer,
    "lower lobe": LesionPainter.paint_lower_lobe,
    "both lower lobes": LesionPainter.paint_lower_lobes,
}
AERATED_LESIONS = {"ground glass": LesionPainter.paint_ground_glass, "emphysema": LesionPainter.paint_emphysema}
PLEURAL_LESIONS = {"effusion": LesionPainter.paint_effusion, "pneumothorax": LesionPainter.paint_pneumothorax}
