"""All that is computed from a CT without the radiograph's network: radiograph, label and measures."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ..image.grid import RAY_AXES
from ..image.hashing import compute_content_hash
from ..image.masks import LEFT, RIGHT, HiddenLung, UserMask
from ..image.radiograph import Radiograph
from ..image.volume import Volume, check_ct_units
from ..options import VIEWS, check_choice, check_label_method
from ..projection.paper import build_paper_radiograph, compute_coronal_slabs
from ..projection.ray_sum import project_ct
from .body_size import BodySize, measure_body_size
from .hidden_lung import find_hidden_lung
from .labeller import find_lungs
from .lung_field import project_lungs
from .lungs import Lungs
from .mask_values import select_ct_lung_values
from .quality_control import check_reference_quality, find_truncated_borders
from .sobel import compute_sobel_label
from .user_mask import build_lungs_from_mask, project_user_mask


@dataclass(frozen=True, eq=False)
class Examination:
    """The reference values of one CT.

    Attributes:
        radiograph: The ray sum.
        label: The side mask on the radiograph's grid.
        label_method: One of LABEL_METHODS, or "own" for a user's mask.
        lung_volume_ml: The volume of both lungs, airless lung included.
        body: The size of the trunk.
        doubts: The reasons not to trust the label, as sentences.
        content_hash: Identifies the CT.
        hidden: None for the lateral view.
        cut_at: The names of the scan's borders that cut the lung.
        label_version: The version of the labeller that found the 3D lungs. Empty for a user's 3D mask.
        aerated_volume_ml: The part of `lung_volume_ml` that holds air. This and the next two are None in version 1.
        lung_volume_right_ml: The right lung's part of `lung_volume_ml`.
        lung_volume_left_ml: The left lung's part.
    """

    radiograph: Radiograph
    label: np.ndarray
    label_method: str
    lung_volume_ml: float
    body: BodySize
    doubts: tuple[str, ...]
    content_hash: str
    hidden: HiddenLung | None = None
    cut_at: tuple[str, ...] = ()
    label_version: str = ""
    aerated_volume_ml: float | None = None
    lung_volume_right_ml: float | None = None
    lung_volume_left_ml: float | None = None


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The 3D side of an examination, at about 2 mm."""

    ct: Volume
    lungs: Lungs


@dataclass(frozen=True, eq=False)
class ProjectedCt:
    """A CT with what one pass over its voxels yields. `slabs` is set for the paper's projection."""

    ct: Volume
    coarse_ct: Volume
    radiograph: Radiograph
    slabs: Volume | None = None


def examine_ct(
    ct: Volume,
    label_method: str = "lungs",
    user_mask: UserMask | None = None,
    view: str = "frontal",
    projection: str = "ray_sum",
) -> tuple[Examination, Anatomy]:
    """Compute a CT's radiograph, label and measures.

    Args:
        ct: The CT in HU.
        label_method: One of LABEL_METHODS.
        user_mask: A 3D lung mask or a corrected label, which replaces the automatic label.
        view: "frontal" or "lateral".
        projection: "ray_sum", or "paper" for the paper's mean of 8-bit slabs.

    Raises:
        InputError: If the values are not HU, or `user_mask` does not fit the CT.
        NoLungsError: If the CT holds no lung.
    """
    return examine_projection(project_for_examination(ct, view, projection), label_method, user_mask)


def project_for_examination(ct: Volume, view: str = "frontal", projection: str = "ray_sum") -> ProjectedCt:
    """Do the first step of `examine_ct`, after which the prediction can start. It has the same arguments."""
    check_choice("view", view, VIEWS)
    check_ct_units(ct)
    ray_sum, coarse_ct = project_ct(ct, RAY_AXES[view])
    if projection != "paper":
        return ProjectedCt(ct, coarse_ct, ray_sum)
    slabs = compute_coronal_slabs(ct)
    return ProjectedCt(ct, coarse_ct, build_paper_radiograph(slabs), slabs)


def examine_projection(
    projected: ProjectedCt, label_method: str = "lungs", user_mask: UserMask | None = None
) -> tuple[Examination, Anatomy]:
    """Do the rest of `examine_ct`. It has the same arguments."""
    radiograph = projected.radiograph
    coarse_ct = projected.coarse_ct
    check_label_method(label_method, radiograph.view)
    user_mask = user_mask and select_ct_lung_values(user_mask, coarse_ct)
    lungs = build_lungs_from_mask(user_mask, coarse_ct) if user_mask and user_mask.is_3d else find_lungs(coarse_ct)
    with ThreadPoolExecutor(1) as pool:
        label_future = pool.submit(_build_label, projected, lungs, label_method, user_mask)
        cut_at = find_truncated_borders(lungs, coarse_ct)
        right_volume_ml = lungs.measure_volume_ml(RIGHT)
        left_volume_ml = lungs.measure_volume_ml(LEFT)
        aerated_volume_ml = lungs.measure_aerated_volume_ml()
        body_size = measure_body_size(coarse_ct, lungs)
        warnings = check_reference_quality(lungs, cut_at) + (user_mask.warnings if user_mask else ())
        content_hash = compute_content_hash(projected.ct.voxels)
    label, hidden = label_future.result()
    examination = Examination(
        radiograph,
        label,
        "own" if user_mask else label_method,
        lung_volume_ml=right_volume_ml + left_volume_ml,
        lung_volume_right_ml=right_volume_ml,
        lung_volume_left_ml=left_volume_ml,
        aerated_volume_ml=aerated_volume_ml,
        label_version=lungs.label_version,
        body=body_size,
        doubts=warnings,
        cut_at=cut_at,
        content_hash=content_hash,
        hidden=hidden,
    )
    return examination, Anatomy(coarse_ct, lungs)


def _build_label(
    projected: ProjectedCt, lungs: Lungs, label_method: str, user_mask: UserMask | None
) -> tuple[np.ndarray, HiddenLung | None]:
    radiograph = projected.radiograph
    label = project_lungs(lungs, radiograph)
    if user_mask:
        # Corrected lungs are projected as the automatic ones are, so that the label changes only where they do.
        label = label if user_mask.has_sides else project_user_mask(user_mask, label, radiograph)
    elif label_method == "sobel":
        label = compute_sobel_label(projected.slabs or compute_coronal_slabs(projected.ct), label, radiograph.grid)
    return label, find_hidden_lung(lungs, label, radiograph.grid) if radiograph.view == "frontal" else None
