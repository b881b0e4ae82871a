"""The main job: project, build the reference, predict, and compute the metrics."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk

from .cases.discovery import find_single_case
from .errors import InputError, NoLungsError
from .evaluation.metrics import Metrics, compute_metrics
from .evaluation.plausibility import ADULT_VOLUME_ML, describe_impossible_size
from .evaluation.scan_range import ScanRange, find_scan_range
from .image.hashing import compute_content_hash
from .image.masks import HiddenLung, UserMask
from .image.radiograph import Radiograph
from .image.volume import Volume
from .image.xray import XRay
from .inference.collimation import check_collimation
from .inference.model_selection import ModelSelector
from .inference.postprocessing import Prediction
from .inference.quality_control import check_confidence, check_lung_field, check_mirroring, require_chest
from .io.images import Scan, convert_image_to_scan
from .io.masks import read_mask
from .options import DEFAULT_MARGIN_MM
from .reference.examination import Anatomy, Examination, ProjectedCt, examine_projection, project_for_examination
from .reference.lungs import Lungs
from .reference.mask_values import select_xray_lung_values
from .reference.scout_label import ScoutReference, build_scout_reference
from .reference.user_mask import build_xray_label

if TYPE_CHECKING:
    from .inference.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Result:
    """Everything that is computed for one input.

    Attributes:
        modality: "ct", "scout" or "xray".
        label: A side mask on the radiograph's grid. A scout or an X-ray has one only with a mask or its CT.
        doubts: Warnings about the input, the label and the prediction.
        examination: None except for a CT.
        anatomy: The coarse voxels and the 3D lungs of a CT.
        prediction: None only for a CT that was examined without a model.
        scores: None unless there is both a label and a prediction.
        model: The model's name.
        device: The description of the device that ran the model.
        seen_in: "train" or "validation" if the model has seen this image or its patient, and otherwise empty.
        scout_reference: None except for a scout with its CT.
    """

    modality: str
    radiograph: Radiograph
    label: np.ndarray | None
    content_hash: str
    doubts: tuple[str, ...]
    examination: Examination | None = None
    anatomy: Anatomy | None = None
    prediction: Prediction | None = None
    scores: Metrics | None = None
    model: str = ""
    device: str = ""
    seen_in: str = ""
    scout_reference: ScoutReference | None = None

    @property
    def lungs(self) -> Lungs | None:
        """The 3D lungs of a CT."""
        return self.anatomy.lungs if self.anatomy else None

    @property
    def dsc(self) -> float | None:
        return self.scores.dsc if self.scores else None

    @property
    def hidden(self) -> HiddenLung | None:
        """The hidden lung: computed from a CT, and predicted on a scout or an X-ray."""
        if self.examination:
            return self.examination.hidden
        return self.prediction.hidden if self.prediction else None

    def scan_range(self, margin_mm: float = DEFAULT_MARGIN_MM) -> ScanRange | None:
        """Return the range of the predicted lungs, or None without a prediction or a pixel spacing."""
        scan_range = find_scan_range(self.prediction.mask, self.radiograph.grid, margin_mm) if self.prediction else None
        return scan_range if self.radiograph.has_scale else None


def segment(
    image: sitk.Image | str | Path,
    *,
    model: str | Path | None = None,
    device: str = "auto",
    label_method: str = "lungs",
    mask: str | Path | None = None,
    view: str | None = None,
    ct: sitk.Image | str | Path | None = None,
) -> Result:
    """Process one CT, scout or X-ray.

    Args:
        image: An image, a file, or a directory that holds one DICOM series.
        model: A model file. The default is the bundled model for the input.
        device: "auto", "cpu", "cuda" or "mps".
        label_method: "lungs" or "sobel".
        mask: A lung mask or a corrected label, which replaces the automatic label.
        view: "frontal" or "lateral". The default is the view of `model`, or else frontal.
        ct: The CT of the scout `image`, in the same forms. It gives the label, and a 3D `mask` then belongs to it.

    Raises:
        WholeLungError: With the cause, if the input, the CT, the mask or the model cannot be used.
    """
    models = ModelSelector(model, device, view)
    scan, patient_pseudonym = _read_input(image)
    ct_scan = None if ct is None else _read_input(ct)[0]
    user_mask = read_mask(Path(mask)) if mask else None
    return segment_scan(scan, models, label_method, user_mask, patient_pseudonym, ct=ct_scan)


def segment_scan(
    scan: Scan,
    models: ModelSelector,
    label_method: str = "lungs",
    user_mask: UserMask | None = None,
    patient_pseudonym: str = "",
    *,
    ct: Scan | None = None,
    require_ct: bool = True,
) -> Result:
    """Process a loaded input with the model that `models` selects. `patient_pseudonym` only affects `seen_in`.

    Raises:
        InputError: Also if `ct` is given, but `scan` is not a scout of that CT. Unless `require_ct`, a scout whose
            CT gives no label keeps its prediction instead, with a warning.
    """
    if ct is not None:
        return _segment_scout_with_ct(scan, ct, models, user_mask, patient_pseudonym, require_ct)
    if isinstance(scan, XRay):
        return _segment_xray(scan, models.get_predictor(scan.kind), user_mask, patient_pseudonym)
    return segment_volume(scan, models.ct_predictor, label_method, user_mask, patient_pseudonym)


def segment_volume(
    ct: Volume,
    predictor: "Predictor",
    label_method: str = "lungs",
    user_mask: UserMask | None = None,
    patient_pseudonym: str = "",
) -> Result:
    """Process a loaded CT in the projection and view of the predictor's model."""
    spec = predictor.model.spec
    projected = project_for_examination(ct, spec.view, spec.projection)
    with ThreadPoolExecutor(1) as pool:
        labelled = pool.submit(_label_projection, projected, label_method, user_mask)
        prediction = predictor.predict(projected.radiograph)  # The current CUDA device belongs to this thread.
    return _add_prediction(labelled.result(), prediction, predictor, patient_pseudonym)


def label_volume(
    ct: Volume,
    label_method: str = "lungs",
    user_mask: UserMask | None = None,
    view: str = "frontal",
    projection: str = "ray_sum",
) -> Result:
    """Return the part of a CT's result that needs no model."""
    return _label_projection(project_for_examination(ct, view, projection), label_method, user_mask)


def _label_projection(projected: ProjectedCt, label_method: str, user_mask: UserMask | None) -> Result:
    examination, anatomy = examine_projection(projected, label_method, user_mask)
    if cause := describe_impossible_size(examination.label, examination.radiograph.grid, examination.lung_volume_ml):
        raise InputError(f"{cause} Check that the spacing is correct and in millimetres.")
    return _build_ct_result(examination, anatomy)


def evaluate_examination(examination: Examination, predictor: "Predictor", patient_pseudonym: str = "") -> Result:
    """Return the result of a CT that was examined earlier."""
    prediction = predictor.predict(examination.radiograph)
    return _add_prediction(_build_ct_result(examination), prediction, predictor, patient_pseudonym)


def build_reference_from_result(scout: XRay, ct_result: Result) -> ScoutReference:
    """Return the reference of a scout, given a result of its CT from `label_volume` or `segment_volume`."""
    assert ct_result.examination and ct_result.anatomy
    return build_scout_reference(scout, ct_result.examination, ct_result.anatomy)


def add_scout_reference(result: Result, reference: ScoutReference) -> Result:
    """Return a scout's finished `result` with its CT's label and the metrics. A label from the user's mask is kept."""
    label = reference.label if result.label is None else result.label
    result = replace(result, label=label, scout_reference=reference, doubts=result.doubts + reference.warnings)
    return _add_metrics(result)


def add_unusable_ct_warning(result: Result, cause: str) -> Result:
    """Return a scout's finished `result` with a warning that its CT gave no label because of `cause`."""
    return replace(result, doubts=(*result.doubts, f"The scout has no label from its CT. {cause}"))


def _read_input(image: sitk.Image | str | Path) -> tuple[Scan, str]:
    """Return the scan and its patient pseudonym."""
    if isinstance(image, sitk.Image):
        return convert_image_to_scan(image), ""
    case = find_single_case(Path(image))
    return case.read_scan(), case.patient_pseudonym


def _segment_scout_with_ct(
    scout: Scan, ct: Scan, models: ModelSelector, user_mask: UserMask | None, patient_pseudonym: str, require_ct: bool
) -> Result:
    if not isinstance(scout, XRay):
        raise InputError("ct is for labelling a scout, but the input is itself a CT volume.")
    if not isinstance(ct, Volume):
        raise InputError("ct must be a CT volume, got a single slice.")
    ct_mask = user_mask if user_mask and user_mask.is_3d else None
    with ThreadPoolExecutor(1) as pool:
        reference = pool.submit(lambda: build_reference_from_result(scout, label_volume(ct, user_mask=ct_mask)))
        result = segment_scan(
            scout, models, user_mask=None if ct_mask else user_mask, patient_pseudonym=patient_pseudonym
        )
    try:
        return add_scout_reference(result, reference.result())
    except InputError as error:
        if require_ct:
            raise
        return add_unusable_ct_warning(result, str(error))


def _build_ct_result(examination: Examination, anatomy: Anatomy | None = None) -> Result:
    return Result(
        "ct",
        examination.radiograph,
        examination.label,
        examination.content_hash,
        examination.doubts,
        examination,
        anatomy,
    )


def _segment_xray(xray: XRay, predictor: "Predictor", user_mask: UserMask | None, patient_pseudonym: str) -> Result:
    label = None
    warnings: tuple[str, ...] = ()
    if user_mask:
        user_mask = select_xray_lung_values(user_mask)
        label = build_xray_label(user_mask, xray)
        warnings += user_mask.warnings
    prediction = predictor.predict(xray)
    require_chest(prediction)
    warnings += check_lung_field(prediction.mask, xray.view)
    if not xray.is_ray_sum:
        warnings += check_collimation(xray, prediction.mask)
    xray, prediction, scale_warnings = _apply_scale(xray, prediction)
    result = Result(xray.modality, xray, label, compute_content_hash(xray.pixels), warnings + scale_warnings)
    return _add_prediction(result, prediction, predictor, patient_pseudonym)


def _apply_scale(xray: XRay, prediction: Prediction) -> tuple[XRay, Prediction, tuple[str, ...]]:
    """Correct the thickness for magnification. A spacing that gives impossible lungs counts as unknown."""
    if not xray.has_scale:
        return xray, replace(prediction, thickness=None), ()
    if prediction.thickness:
        prediction = replace(prediction, thickness=prediction.thickness.correct_magnification(xray.magnification))
    volume_ml = prediction.volume_ml
    if cause := describe_impossible_size(prediction.mask, xray.grid, volume_ml):
        if xray.is_scout and xray.spacing_source == "PixelSpacing":  # A scanner knows its scale.
            raise NoLungsError(f"No lungs were found. {cause}")
        warning = f"{cause} The pixel spacing is ignored, so no length or volume is reported."
        return replace(xray, has_scale=False), replace(prediction, thickness=None), (warning,)
    if volume_ml is not None and not ADULT_VOLUME_ML[0] <= volume_ml <= ADULT_VOLUME_ML[1]:
        warning = f"A lung volume of {volume_ml:.0f} ml is implausible for an adult. Check the pixel spacing."
        return xray, prediction, (warning,)
    return xray, prediction, ()


def _add_prediction(result: Result, prediction: Prediction, predictor: "Predictor", patient_pseudonym: str) -> Result:
    model = predictor.model
    result = replace(
        result,
        prediction=prediction,
        doubts=result.doubts + check_confidence(prediction, model.spec.kind) + check_mirroring(prediction),
        model=model.name,
        device=predictor.device.description,
        seen_in=model.find_split(result.content_hash, patient_pseudonym),
    )
    return _add_metrics(result)


def _add_metrics(result: Result) -> Result:
    if result.label is None or result.prediction is None:
        return result
    hidden_mask = result.hidden.mask if result.hidden else None
    is_known = result.scout_reference.is_known if result.scout_reference else None
    metrics = compute_metrics(
        result.label, result.prediction.mask, result.radiograph, result.modality, hidden_mask, is_known
    )
    return replace(result, scores=metrics)
