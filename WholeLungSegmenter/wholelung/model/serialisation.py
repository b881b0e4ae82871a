"""The model file: a torch archive of plain values and tensors. Opening one never runs code from it."""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from .. import __version__
from ..errors import InputError, ModelError, check_format_version
from ..utils.filesystem import write_atomically
from .metadata import format_model_name
from .spec import ModelSpec
from .unet import build_network

FORMAT = "wholelung-model"
FORMAT_VERSION = 3
_INT8_MAX = 127
# Smaller tensors stay in floating point: they add little to the file's size.
_MIN_QUANTISED_WEIGHT_COUNT = 20_000
# The stored name of each top-level layer of the networks, by attribute name.
_STORED_LAYER_NAMES = {
    "encoders": "encoders",
    "projections": "narrowers",
    "upsamplers": "enlargers",
    "decoders": "decoders",
    "head": "head",
}


class _StoredSpec(TypedDict):
    architecture: str
    widths: tuple[int, ...]
    projection: str
    outputs: tuple[str, ...]
    pixel_mm: float | None
    matrix: int | None
    mirror_average: bool
    view: str


class _StoredModel(TypedDict):
    format: str
    format_version: int
    written_by: str
    spec: _StoredSpec
    seen: dict[str, str]
    patients: dict[str, str]
    training: dict[str, Any]
    weights: dict[str, Tensor]
    steps: dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Model:
    """A network with its specification and provenance.

    Attributes:
        image_splits: "train" or "validation", by the content hash of each image that the model has seen.
        patient_splits: The same, by patient pseudonym.
        training: The training settings, for the user's information.
        name: The file's stem and the start of its SHA-256. Empty for a model that was not loaded from a file.
    """

    spec: ModelSpec
    network: nn.Module
    image_splits: dict[str, str] = field(default_factory=dict)
    patient_splits: dict[str, str] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    name: str = ""

    def find_split(self, content_hash: str, patient_pseudonym: str = "") -> str:
        """Return the split in which the model has seen this image or its patient, or an empty string."""
        return self.image_splits.get(content_hash) or self.patient_splits.get(patient_pseudonym, "")


def save_model(model: Model, path: Path) -> None:
    """Write `model` atomically. Large kernels are quantised to 8 bits, with one scale for each filter."""
    weights = export_weights(model.network)
    scales = {}
    for name, kernel in weights.items():
        if kernel.numel() > _MIN_QUANTISED_WEIGHT_COUNT:
            scales[name] = kernel.abs().amax(dim=(1, 2, 3), keepdim=True).clamp(min=1e-12) / _INT8_MAX
            weights[name] = (kernel / scales[name]).round().to(torch.int8)
    content = _StoredModel(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        written_by=__version__,
        spec=_encode_spec(model.spec),
        seen=model.image_splits,
        patients=model.patient_splits,
        training=model.training,
        weights=weights,
        steps=scales,
    )
    write_archive(content, path)


def load_model(path: Path) -> Model:
    """Read a model of any released format version.

    Raises:
        ModelError: If the file is unreadable, damaged, from a newer release, or not a model.
    """
    content, digest = read_archive(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ModelError(f"{path} is a torch file, but not a WholeLungSegmenter model.")
    try:
        check_format_version(path, content["format_version"], FORMAT_VERSION, ModelError)
        stored = _upgrade_model(content)
        spec = _decode_spec(stored["spec"])
        network = build_network(spec)
        dequantised = {name: stored["weights"][name] * scale for name, scale in stored["steps"].items()}
        import_weights(network, stored["weights"] | dequantised)
        name = format_model_name(path, digest)
        return Model(spec, network.eval(), dict(stored["seen"]), dict(stored["patients"]), stored["training"], name)
    except (LookupError, AttributeError, TypeError, ValueError, RuntimeError, InputError) as error:
        raise ModelError(f"The model file {path} is damaged: its weights do not match its specification.") from error


def export_weights(network: nn.Module) -> dict[str, Tensor]:
    """Return the network's tensors on the CPU, under the names that model files and checkpoints store."""
    weights = {name: tensor.cpu() for name, tensor in network.state_dict().items()}
    return _rename_layers(weights, _STORED_LAYER_NAMES)


def import_weights(network: nn.Module, stored_weights: dict[str, Tensor]) -> None:
    """Load tensors that are named as `export_weights` names them."""
    attribute_names = {stored: attribute for attribute, stored in _STORED_LAYER_NAMES.items()}
    network.load_state_dict(_rename_layers(stored_weights, attribute_names))


def write_archive(content: Mapping[str, Any], path: Path) -> None:
    """Write plain values and tensors atomically."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        torch.save(content, file)


def read_archive(path: Path) -> tuple[Any, str]:
    """Return the content of a model or checkpoint file, and the file's SHA-256."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ModelError(f"The model file {path} cannot be read: {error.strerror}.") from error
    try:
        # torch checks no CRC, and before 2.6 its older, non-zip formats bypassed weights_only.
        if not data.startswith(b"PK\x03\x04") or zipfile.ZipFile(io.BytesIO(data)).testzip():
            raise zipfile.BadZipFile
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True), hashlib.sha256(data).hexdigest()
    except Exception as error:  # Unpickling has no single error type.
        raise ModelError(f"{path} is damaged, or is not a WholeLungSegmenter model file.") from error


def _upgrade_model(content: Any) -> _StoredModel:
    if content["format_version"] < 2:
        content = {"steps": {}, **content, "spec": {"view": "frontal", **content["spec"]}}
    if content["format_version"] < 3:
        content = {**content, "patients": {}}
    return content


def _encode_spec(spec: ModelSpec) -> _StoredSpec:
    return _StoredSpec(
        architecture=spec.architecture,
        widths=spec.widths,
        projection=spec.projection,
        outputs=spec.outputs,
        pixel_mm=spec.pixel_mm,
        matrix=spec.matrix,
        mirror_average=spec.mirror_average,
        view=spec.view,
    )


def _decode_spec(stored: _StoredSpec) -> ModelSpec:
    return ModelSpec(
        architecture=stored["architecture"],
        widths=tuple(stored["widths"]),
        projection=stored["projection"],
        outputs=tuple(stored["outputs"]),
        pixel_mm=stored["pixel_mm"],
        matrix=stored["matrix"],
        mirror_average=stored["mirror_average"],
        view=stored["view"],
    )


def _rename_layers(weights: dict[str, Tensor], new_names: dict[str, str]) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in weights.items():
        layer, _, rest = name.partition(".")
        renamed[f"{new_names[layer]}.{rest}"] = tensor
    return renamed
