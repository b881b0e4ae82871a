"""A network with its batch generator, loss, optimisers, learning-rate schedule and moving average."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.optim import swa_utils
from torch.optim.lr_scheduler import LambdaLR

from ..inference.device import Device
from ..model.serialisation import Model, export_weights, import_weights
from ..model.spec import ModelSpec
from .augmentation.batch_random import BatchRandom
from .checkpoint import TrainerState
from .config import TrainingPreset
from .cuda_graph import GraphedFunction, is_graph_replay_enabled
from .data.batch_generators import BatchGenerator, RaySumBatchGenerator, TrainingBatch, UnaugmentedBatchGenerator
from .data.case_file import PreprocessedCase
from .data.drr_batch_generator import DrrBatchGenerator
from .losses import LOSSES
from .optimisers import OPTIMISERS, SCHEDULES

BATCH_GENERATORS: dict[str, Callable[[ModelSpec, Sequence[PreprocessedCase], int, str], BatchGenerator]] = {
    "ray_sum": RaySumBatchGenerator,
    "drr": DrrBatchGenerator,
    "unaugmented": UnaugmentedBatchGenerator,
}
# The moving average spans about this fraction of the steps taken so far.
_EMA_WINDOW_FRACTION = 0.05


class Trainer:
    """Optimises the model's network in place, on `device`.

    Args:
        train_cases: The CTs and X-rays of the train split.
        step_count: The number of steps in the whole run, which the schedule spans.
        first_step: The number of steps that a resumed run has taken already.

    Attributes:
        ema_network: The network to validate and keep. It is the model's own unless the preset averages weights.
    """

    def __init__(
        self,
        model: Model,
        preset: TrainingPreset,
        train_cases: Sequence[PreprocessedCase],
        device: Device,
        step_count: int,
        first_step: int = 0,
    ) -> None:
        network = model.network
        self._device = device
        self._step_index = first_step
        self._network = network.to(device.name)
        self.ema_network = copy.deepcopy(network) if preset.averages_weights else network
        self._tensors = _get_float_tensors(network)
        self._ema_tensors = _get_float_tensors(self.ema_network)
        self._compute_loss = LOSSES[preset.loss]
        self._optimisers = OPTIMISERS[preset.optimiser](network, preset.learning_rate, device)
        schedule = SCHEDULES[preset.schedule]
        self._schedulers = [
            LambdaLR(optimiser, lambda index: schedule((first_step + index + 0.5) / step_count))
            for optimiser in self._optimisers.values()
        ]
        # Only float16 has a range small enough for gradients to underflow.
        build_scaler = getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler)  # It moved in torch 2.3.
        self._gradient_scaler = build_scaler() if device.autocast_dtype == torch.float16 else None

        batch_device = device.augmentation_device
        build_generator = BATCH_GENERATORS[preset.batch_generator]
        self._batch_generator = build_generator(model.spec, train_cases, preset.batch_size, batch_device)
        self._random = BatchRandom(preset.batch_size, torch.Generator(batch_device))
        self._run_step: Callable[[], Tensor] = self._optimise_batch
        if is_graph_replay_enabled(device):
            self._run_step = GraphedFunction(self._optimise_batch, self._random.generator)

    def seed_augmentation(self, seed: int) -> None:
        """Seed the random numbers of the following steps."""
        self._random.generator.manual_seed(seed)

    def train_step(self, cases: Sequence[PreprocessedCase]) -> Tensor:
        """Take one step on a batch generated from the CTs `cases`, and return its loss without waiting for it."""
        self._batch_generator.load_cases(cases)
        loss = self._run_step()
        for scheduler in self._schedulers:
            scheduler.step()
        if self.ema_network is not self._network:
            decay = 1 - 1 / (1 + _EMA_WINDOW_FRACTION * self._step_index)
            # AveragedModel would copy its step counter to the device, and wait for it, at every step.
            swa_utils.get_ema_multi_avg_fn(decay)(self._ema_tensors, self._tensors, self._step_index)
        self._step_index += 1
        return loss

    def export_state(self) -> TrainerState:
        """Return all that resuming needs, apart from the step count."""
        return TrainerState(
            network=export_weights(self._network),
            ema_network=export_weights(self.ema_network),
            optimisers={name: optimiser.state_dict()["state"] for name, optimiser in self._optimisers.items()},
            gradient_scaler=self._gradient_scaler.state_dict() if self._gradient_scaler else {},
        )

    def import_state(self, state: TrainerState) -> None:
        """Load what `export_state` returned, on this or another device."""
        import_weights(self._network, state["network"])
        import_weights(self.ema_network, state["ema_network"])
        for name, optimiser in self._optimisers.items():
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state["optimisers"][name]})
        if self._gradient_scaler and state["gradient_scaler"]:
            self._gradient_scaler.load_state_dict(state["gradient_scaler"])

    def _optimise_batch(self) -> Tensor:
        batch = self._batch_generator.generate_batch(self._random)
        batch = TrainingBatch(*(tensor.to(self._device.name) for tensor in batch))
        self._network.train()
        self._network.zero_grad()
        dtype = self._device.autocast_dtype
        with torch.autocast(self._device.name if dtype else "cpu", dtype, enabled=dtype is not None):
            outputs = self._network(batch.image)
        loss = self._compute_loss(outputs.float().contiguous(), batch)
        if self._gradient_scaler:
            self._gradient_scaler.scale(loss).backward()
            for optimiser in self._optimisers.values():
                self._gradient_scaler.step(optimiser)
            self._gradient_scaler.update()
        else:
            loss.backward()
            for optimiser in self._optimisers.values():
                optimiser.step()
        return loss.detach()


def _get_float_tensors(network: nn.Module) -> list[Tensor]:
    """Return the parameters and the batch-normalisation statistics."""
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
