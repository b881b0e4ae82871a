"""The choice of an Apple GPU for training. The CPU takes its place, with a fault where the test needs one."""

import pytest
import torch

from wholelung.errors import ModelError
from wholelung.inference import device
from wholelung.inference.device import Device, select_training_device

APPLE_GPU = Device("mps", "Apple GPU")


@pytest.fixture
def mock_apple_gpu(monkeypatch):
    """Return a function that installs a GPU on which `alter_gradient` is applied to batch normalisation's weights."""
    compute_gradients = device._compute_gradients

    def install_gpu(alter_gradient):
        def compute_altered_gradients(network, images, name):
            if name == "cpu":
                return compute_gradients(network, images, name)
            # float64 rounds differently, as another device does.
            gradients = compute_gradients(network.double(), images.double(), "cpu")
            return [alter_gradient(gradient) if gradient.ndim == 1 else gradient for gradient in gradients]

        monkeypatch.setattr(device, "select_device", lambda _: APPLE_GPU)
        monkeypatch.setattr(device, "_compute_gradients", compute_altered_gradients)

    return install_gpu


def test_correct_gpu_is_used_and_random_state_is_kept(mock_apple_gpu):
    mock_apple_gpu(lambda gradient: gradient)
    random_state = torch.get_rng_state()
    assert select_training_device() == APPLE_GPU
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize(
    ("alter_gradient", "reason"),
    [
        (lambda gradient: gradient * 1.1, "differs from the CPU's by 10%"),
        (lambda gradient: gradient * torch.nan, "differs from the CPU's by nan"),
        (lambda gradient: gradient.view(-1, 7), "failed on mps"),
    ],
)
def test_faulty_gpu_is_not_used(mock_apple_gpu, alter_gradient, reason):
    mock_apple_gpu(alter_gradient)
    selected = select_training_device()
    assert selected.name == "cpu"
    assert reason in selected.description
    with pytest.raises(ModelError, match=reason):
        select_training_device("mps")
