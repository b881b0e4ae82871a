"""Selection of the model for each input. torch is imported only when a predictor is needed."""

from pathlib import Path
from typing import TYPE_CHECKING

from .. import BUNDLED_MODEL, BUNDLED_MODELS
from ..errors import InputError, ModelError
from ..model.metadata import format_model_name, peek_model_spec
from ..options import DEVICES, VIEWS, check_choice
from ..utils.dependencies import require_torch
from ..utils.filesystem import compute_file_digest

if TYPE_CHECKING:
    from .predictor import Predictor

_KIND_DESCRIPTIONS = {
    "frontal": "frontal ray sums",
    "lateral": "lateral ray sums",
    "xray": "X-rays",
    "scout": "frontal scouts",
    "scout-lateral": "lateral scouts",
}
_SCOUT_KINDS = ("scout", "scout-lateral")


class ModelSelector:
    """Gives each input the user's model, or else the bundled model of the input's kind.

    A study holds scouts beside its CT. So a scout model leaves the CT and the other view to the bundled models, and
    any other model leaves the scouts to them, except that an X-ray model also reads frontal scouts.

    Args:
        model: The path of the user's model.
        device: One of DEVICES.
        view: The projection of a CT. The default is the view of `model`, or else frontal.

    Attributes:
        ct_view: The view in which a CT is projected.
    """

    def __init__(self, model: str | Path | None, device: str = "auto", view: str | None = None) -> None:
        check_choice("view", view or "frontal", VIEWS)
        check_choice("device", device, DEVICES)
        require_torch()
        self._device = device
        self._view = view
        self._predictors: dict[Path, Predictor] = {}
        self._user_path = Path(model) if model else None
        self._user_kind = ""
        self._ct_path = BUNDLED_MODELS[view or "frontal"]
        self.ct_view = view or "frontal"
        if self._user_path:
            spec = peek_model_spec(self._user_path) or self._load_predictor(self._user_path).model.spec
            self._user_kind = spec.kind
            if spec.kind not in _SCOUT_KINDS:
                self._ct_path = self._user_path
                self.ct_view = spec.view
        if view and self.ct_view != view:
            raise ModelError(f"The model {model} is for {_KIND_DESCRIPTIONS[self._user_kind]}, but view is {view!r}.")

    @property
    def ct_predictor(self) -> "Predictor":
        """The predictor for a CT."""
        return self._load_predictor(self._ct_path)

    def check_models(self) -> None:
        """Load the user's model and the model for a CT, and raise ModelError if they or the device cannot be used."""
        for path in filter(None, (self._user_path, self._ct_path)):
            self._load_predictor(path)

    def get_predictor(self, kind: str) -> "Predictor":
        """Return the predictor for a radiograph whose `kind` is a key of BUNDLED_MODELS."""
        return self._load_predictor(self._select_path(kind))

    def get_model_names(self) -> list[str]:
        """Return the names of the models for CTs, scouts and X-rays, without loading them."""
        has_xray_model = not self._user_path and self._view != "lateral"
        kinds = (*_SCOUT_KINDS, "xray") if has_xray_model else _SCOUT_KINDS
        paths = (self._ct_path, *map(self._select_path, kinds))
        try:
            return [format_model_name(path.resolve(), compute_file_digest(path)) for path in paths]
        except OSError as error:
            raise ModelError(f"The model file {error.filename} cannot be read: {error.strerror}.") from error

    def _select_path(self, kind: str) -> Path:
        if self._view == "lateral" and kind in ("frontal", "xray"):
            raise InputError("The lateral view is computed from a CT, but the input is a frontal radiograph.")
        if self._user_path and (self._user_kind == kind or (self._user_kind, kind) == ("xray", "scout")):
            return self._user_path
        if self._user_path and kind not in _SCOUT_KINDS:
            raise InputError(
                f"The model is for {_KIND_DESCRIPTIONS[self._user_kind]}. "
                f"This image needs one for {_KIND_DESCRIPTIONS[kind]}."
            )
        return BUNDLED_MODELS[kind]

    def _load_predictor(self, path: Path) -> "Predictor":
        """A batch keeps its model even if a training run replaces the file."""
        if path not in self._predictors:
            self._predictors[path] = load_predictor(path, self._device)
        return self._predictors[path]


def load_predictor(model: str | Path | None = None, device: str = "auto") -> "Predictor":
    """Return the predictor of a model file, by default the bundled frontal one. It is cached until the file changes."""
    require_torch()
    from .predictor import get_cached_predictor

    return get_cached_predictor(Path(model or BUNDLED_MODEL), device)
