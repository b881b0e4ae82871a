"""Muon, the schedule, the losses and the weight average."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from wholelung.inference.device import Device
from wholelung.model.serialisation import Model
from wholelung.model.unet import build_network
from wholelung.training.config import PRESETS, TrainingConfig
from wholelung.training.data.batch_generators import TrainingBatch
from wholelung.training.data.dataset import prepare_dataset
from wholelung.training.losses import compute_compound_loss
from wholelung.training.muon import Muon, orthogonalise_matrix
from wholelung.training.optimisers import compute_warmup_cosine_factor
from wholelung.training.trainer import Trainer


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def build_batch():
    target = torch.zeros(2, 3, 16, 16)
    target[:, :, 4:12, 4:12] = 1
    return TrainingBatch(torch.rand(2, 1, 16, 16), target, torch.ones_like(target))


@pytest.mark.parametrize("shape", [(16, 72), (48, 20)])
@pytest.mark.parametrize("scale", [1e-4, 100])
def test_orthogonalisation_matches_svd(shape, scale):
    matrix = torch.randn(shape) * scale
    left_vectors, _, right_vectors = torch.linalg.svd(matrix, full_matrices=False)
    in_singular_basis = left_vectors.T @ orthogonalise_matrix(matrix) @ right_vectors.T
    assert_close(in_singular_basis, torch.diag(in_singular_basis.diagonal()), atol=1e-3, rtol=0)
    assert_close(in_singular_basis.diagonal(), torch.ones(min(shape)), atol=0.35, rtol=0)


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch has had Muon since 2.9")
def test_muon_matches_torch_on_flattened_kernel():
    kernel = torch.randn(8, 4, 3, 3)
    initial_matrix = kernel.flatten(1).clone()
    matrix = initial_matrix.clone()
    muon = Muon([kernel], 0.01, 0.05, torch.float32)
    reference = torch.optim.Muon([matrix], 0.01, 0.05, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.flatten(1).clone()
        muon.step()
        reference.step()
    # torch's implementation orthogonalises in bfloat16.
    assert (kernel.flatten(1) - matrix).norm() < 0.03 * (matrix - initial_matrix).norm()


def test_warmup_cosine_schedule():
    factors = [compute_warmup_cosine_factor(fraction) for fraction in (0, 0.025, 0.05, 0.5, 1)]
    assert factors == pytest.approx([0, 0.5, 1, 0.5, 0], abs=0.01)


def test_compound_loss_is_zero_at_target():
    batch = build_batch()
    outputs = torch.cat([100 * batch.target[:, :2] - 50, batch.target[:, 2:]], dim=1)
    assert compute_compound_loss(outputs, batch) == pytest.approx(0, abs=1e-6)


def test_compound_loss_weights_boundary_and_skips_unknown_pixels():
    batch = build_batch()
    batch.weight[..., 14:] = 0
    outputs = torch.zeros_like(batch.target, requires_grad=True)
    compute_compound_loss(outputs, batch).backward()
    assert not outputs.grad[..., 14:].any()
    assert outputs.grad[0, 0, 8, 3] > 3 * outputs.grad[0, 0, 8, 0] > 0


def build_trainer(preset_name, cases, device_name, first_step=0):
    preset = replace(PRESETS[preset_name], batch_size=len(cases))
    spec = replace(preset.spec, widths=(4, 8))
    torch.manual_seed(0)
    model = Model(spec, build_network(spec))
    return Trainer(model, preset, cases, Device(device_name, ""), 30, first_step), model.network


def test_ema_lags_behind_network(patients):
    cases = [entry.case for entry in prepare_dataset(patients, TrainingConfig())]
    trainer, network = build_trainer("default", cases[:1], "cpu", first_step=20)
    initial_weight = network.head.weight.detach().clone()
    trainer.train_step(cases[:1])
    assert not torch.equal(network.head.weight, initial_weight)
    assert_close(trainer.ema_network.head.weight, (initial_weight + network.head.weight) / 2)


def test_step_needs_no_host_synchronisation(patients):
    """The meta device holds no values, so it rejects every read by the host."""
    cases = [entry.case for entry in prepare_dataset(patients, TrainingConfig())][:1]
    trainer, _ = build_trainer("default", cases, "meta")
    assert trainer.train_step(cases).device.type == "meta"


def test_muon_follows_learning_rate_tensor():
    kernel = torch.ones(4, 2, 3, 3)
    kernel.grad = torch.zeros_like(kernel)
    learning_rate = torch.tensor(0.1)
    muon = Muon([kernel], learning_rate, 0.5, torch.float32)
    learning_rate.fill_(0.2)
    muon.step()
    assert_close(kernel, torch.full_like(kernel, 0.9))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
@pytest.mark.parametrize("preset_name", PRESETS)
def test_cuda_graph_matches_eager_steps(patients, monkeypatch, preset_name):
    cases = [entry.case for entry in prepare_dataset(patients, TrainingConfig(preset_name))]

    def compute_losses():
        trainer, _ = build_trainer(preset_name, cases, "cuda")
        losses = []
        for step_index in range(30):
            if step_index % 10 == 0:
                trainer.seed_augmentation(step_index)
            losses.append(trainer.train_step(cases))
        return torch.stack(losses)

    monkeypatch.setenv("WHOLELUNG_CUDA_GRAPH", "1")
    replayed_losses = compute_losses()
    monkeypatch.delenv("WHOLELUNG_CUDA_GRAPH")
    assert_close(replayed_losses, compute_losses(), rtol=0.01, atol=0)
