"""A model on a device. It receives the radiograph and nothing else."""

import functools
import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from ..errors import ModelError
from ..image.radiograph import Radiograph
from ..model.serialisation import Model, load_model
from ..model.unet import fold_batch_norms
from .device import Device, build_cpu_device, get_first_line, select_device
from .framing import predict_scout, predict_xray
from .postprocessing import OutputMaps, Prediction, postprocess_logits
from .scheduling import CallBatcher, map_on_cpu


class Predictor:
    """Runs a model. If the GPU fails, this and later calls use the CPU, and `device` gives the reason."""

    def __init__(self, model: Model, device: Device) -> None:
        self.model = model
        self.device = device
        self._networks: dict[str, torch.nn.Module] = {}
        self._lock = threading.Lock()
        self._batcher = CallBatcher()

    def predict(self, radiograph: Radiograph) -> Prediction:
        """Return the prediction on the radiograph's grid."""
        spec = self.model.spec
        grid = radiograph.grid
        if not spec.is_for_ray_sums:
            assert spec.pixel_mm
            predict_in_frame = predict_scout if spec.projection == "scout" else predict_xray
            return predict_in_frame(self.predict_maps, spec.pixel_mm, radiograph)
        (maps,) = self.predict_maps([spec.preprocess_ray_sum(radiograph)])
        return postprocess_logits(maps, spec.get_input_grid(grid), grid)

    def predict_maps(self, images: Sequence[np.ndarray], allow_mirror_average: bool = True) -> list[OutputMaps]:
        """Run the network on each image.

        Args:
            images: The preprocessed inputs, float32, each of its own shape [row, column].
            allow_mirror_average: If False, the mirrored pass is skipped even if the model specifies one.
        """
        spec = self.model.spec
        mirrored_images = [image[:, ::-1] for image in images] if allow_mirror_average and spec.mirror_average else []
        outputs = self._run_with_fallback([*images, *mirrored_images])
        for index, mirrored_outputs in enumerate(outputs[len(images) :]):
            outputs[index] = (outputs[index] + mirrored_outputs[spec.mirrored_outputs, :, ::-1]) / 2
        return [dict(zip(spec.outputs, channels, strict=True)) for channels in outputs[: len(images)]]

    def _run_with_fallback(self, images: list[np.ndarray]) -> list[np.ndarray]:
        device_name = self.device.name
        if device_name != "cpu":
            try:
                return self._batcher.map_images(functools.partial(self._run_network, device_name), images)
            except RuntimeError as error:
                self.device = build_cpu_device(f"{device_name} failed: {get_first_line(error)}")
        try:
            return self._run_on_cpu(images)
        except RuntimeError as error:
            raise ModelError(f"The network failed on the CPU: {get_first_line(error)}") from error

    def _run_on_cpu(self, images: list[np.ndarray]) -> list[np.ndarray]:
        # A CT's label occupies the other cores, so its two passes share one call, which takes less processor time.
        is_one_call = self.model.spec.is_for_ray_sums and len({image.shape for image in images}) == 1
        batches = [np.stack(images)] if is_one_call else [image[None].copy() for image in images]
        outputs = map_on_cpu(functools.partial(self._run_network, "cpu"), batches)
        return [output for batch_outputs in outputs for output in batch_outputs]

    @torch.inference_mode()
    def _run_network(self, device_name: str, images: np.ndarray) -> np.ndarray:
        """Map [batch, row, column] to [batch, output, row, column]."""
        with self._lock:
            # A copy, because weights cannot be read back from a GPU that has failed.
            if device_name not in self._networks:
                self._networks = {device_name: fold_batch_norms(self.model.network).to(device_name)}
            network = self._networks[device_name]
        return network(torch.from_numpy(images)[:, None].to(device_name)).contiguous().cpu().numpy()


def get_cached_predictor(path: Path, device: str = "auto") -> Predictor:
    """Return the predictor of the model file `path`, which is read again only if it has changed."""
    if not path.is_file():
        raise ModelError(f"The model file {path} does not exist.")
    status = path.stat()
    return _build_predictor(path.resolve(), (status.st_mtime_ns, status.st_size), device)


@functools.lru_cache(maxsize=4)
def _build_predictor(path: Path, file_signature: tuple[int, int], device: str) -> Predictor:
    return Predictor(load_model(path), select_device(device))
