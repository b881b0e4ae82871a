"""The options that every interface offers, and their validation."""

from collections.abc import Collection

from .errors import InputError

DEVICES = ("auto", "cpu", "cuda", "mps")
EXPORT_FORMATS = ("dicom-seg", "nifti")
LABEL_METHODS = ("lungs", "sobel")
PRESET_NAMES = ("default", "lateral", "xray", "scout", "scout-lateral", "paper")
SPLITS = ("train", "validation", "test")
VIEWS = ("frontal", "lateral")
# The model card derives the default from the errors on patients outside training.
DEFAULT_MARGIN_MM = 20.0
MAX_MARGIN_MM = 100.0


def check_choice(parameter: str, value: str, choices: Collection[str]) -> None:
    """Raise InputError, naming `parameter`, unless `value` is one of `choices`."""
    if value not in choices:
        raise InputError(f"{parameter} must be one of {', '.join(choices)}, got {value!r}.")


def check_label_method(label_method: str, view: str) -> None:
    """Raise InputError unless `label_method` is defined for `view`."""
    check_choice("label_method", label_method, LABEL_METHODS)
    check_choice("view", view, VIEWS)
    if label_method == "sobel" and view != "frontal":
        raise InputError(f"label_method 'sobel' exists for the frontal view only, got view {view!r}.")


def check_margin(margin_mm: float) -> None:
    """Raise InputError unless the scan range's margin is in the allowed range."""
    if not 0 <= margin_mm <= MAX_MARGIN_MM:
        raise InputError(f"margin_mm must be in [0, {MAX_MARGIN_MM:g}], got {margin_mm:g}.")
