"""The reference network: a small 3D U-Net that classifies the tissue inside the rib cage.

This is the only module of the package that imports torch. The network sees the CT, so it serves the label alone.
"""

import functools
import itertools
import pickle
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import ModelError, check_format_version

WEIGHTS_PATH = Path(__file__).parents[1] / "bundled" / "reference.pt"
FORMAT_VERSION = 1
# The output channels: the logits of four classes, then the logit of the side with the higher column indices.
BACKGROUND, LUNG, PLEURAL_FLUID, PLEURAL_AIR, LEFT_SIDE = range(5)
CLASS_COUNT = 4

_WIDTHS = (32, 48, 64, 80)
# (level, half width) in HU: the whole range, then fat, fluid and soft tissue, then air and aerated lung.
_WINDOWS_HU = ((-400, 600), (20, 130), (-900, 120))


class SliceConvolution(nn.Conv3d):
    """A 3 x 3 x 3 convolution that runs on a single volume as a 2D convolution over a batch of slices.

    For one small volume, torch chooses a 3D kernel that is about ten times slower.
    """

    def __init__(self, input_width: int, output_width: int, stride: int = 1) -> None:
        super().__init__(input_width, output_width, 3, stride, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        if len(features) > 1:
            return super().forward(features)
        stride = self.stride[0]
        row_count = features.shape[2]
        slices = functional.pad(features[0].movedim(0, -1), (0, 0, 0, 0, 0, 0, 1, 1))
        # Each slice gets the channels of the slices above and below it.
        stacked = torch.cat([slices[offset : offset + row_count : stride] for offset in range(3)], dim=-1)
        kernel = self.weight.permute(0, 3, 4, 2, 1).flatten(3).movedim(-1, 1)
        result = functional.conv2d(stacked.movedim(-1, 1), kernel, self.bias, stride, padding=1)
        return result.movedim(1, -1)[None].movedim(-1, 1)


class ResidualConvolution(SliceConvolution):
    def __init__(self, width: int) -> None:
        super().__init__(width, width)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + super().forward(features))


class ReferenceNetwork(nn.Module):
    """The first level has half the input's resolution, which keeps a chest at about 2 GFLOP."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv3d(len(_WINDOWS_HU), _WIDTHS[0], 4, stride=2, padding=1)
        self.encoders = nn.ModuleList()
        self.projections = nn.ModuleList()
        self.decoders = nn.ModuleList()
        for fine_width, width in itertools.pairwise(_WIDTHS):
            downsampling = SliceConvolution(fine_width, width, stride=2)
            blocks = (ResidualConvolution(width), ResidualConvolution(width))
            self.encoders.append(nn.Sequential(downsampling, nn.ReLU(), *blocks))
            self.projections.append(nn.ConvTranspose3d(width, fine_width, 2, stride=2))
            self.decoders.append(ResidualConvolution(fine_width))
        self.head = nn.ConvTranspose3d(_WIDTHS[0], LEFT_SIDE + 1, 2, stride=2)
        self.mirror_head = nn.Linear(_WIDTHS[-1], 1)

    def forward(self, hu: Tensor) -> tuple[Tensor, Tensor]:
        """Classify each voxel.

        Args:
            hu: Windowed CTs in HU, shape [batch, row, depth, column], with even sizes.

        Returns:
            The logits of shape [batch, 5, row, depth, column], and the logit that each CT is mirrored.
        """
        windows = [((hu - level) / half_width).clamp(-1, 1) for level, half_width in _WINDOWS_HU]
        features = functional.relu(self.stem(torch.stack(windows, dim=-1).movedim(-1, 1)))
        skips = []
        for encoder in self.encoders:
            skips.append(features)
            features = encoder(features)
        mirror_logit = self.mirror_head(features.mean(dim=(2, 3, 4)))[:, 0]
        for level, skip in reversed(list(enumerate(skips))):
            row_count, depth_count, column_count = skip.shape[2:]
            upsampled = self.projections[level](features)[:, :, :row_count, :depth_count, :column_count]
            features = self.decoders[level](skip + upsampled)
        return self.head(features), mirror_logit


def save_network(network: ReferenceNetwork, path: Path, content_hashes: list[str]) -> None:
    """Write the weights as float16, with the content hashes of the CTs that trained them."""
    weights = {name: weight.cpu().half().contiguous() for name, weight in network.state_dict().items()}
    torch.save({"format_version": FORMAT_VERSION, "weights": weights, "content_hashes": content_hashes}, path)


def read_network(path: Path) -> tuple[ReferenceNetwork, list[str]]:
    """Return the network and the content hashes that `save_network` wrote.

    Raises:
        ModelError: If the file is missing or holds something else.
    """
    with torch.device("meta"):  # Random initialisation would advance the caller's generator.
        network = ReferenceNetwork()
    try:
        content = torch.load(path, weights_only=True)
        check_format_version(path, content["format_version"], FORMAT_VERSION)
        network.load_state_dict(content["weights"], assign=True)
        return network.float(), content["content_hashes"]
    except (OSError, EOFError, KeyError, RuntimeError, pickle.UnpicklingError) as error:
        raise ModelError(f"{path} is missing, or is not a file of the reference network.") from error


@functools.cache
def _load_bundled_network() -> ReferenceNetwork:
    network, _ = read_network(WEIGHTS_PATH)
    return network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


@torch.inference_mode()
def predict_tissue(hu: np.ndarray) -> tuple[np.ndarray, float]:
    """Run the bundled network on the CPU, so that the label does not depend on the device.

    Args:
        hu: The windowed CT in HU in a box around the chest, float32, shape [row, depth, column].

    Returns:
        The probabilities, shape [5, row, depth, column], and the logit that the CT is mirrored.
    """
    logits, mirror_logit = _load_bundled_network()(torch.from_numpy(hu)[None])
    logits = logits[0].contiguous()
    probabilities = torch.cat([logits[:CLASS_COUNT].softmax(dim=0), logits[LEFT_SIDE:].sigmoid()])
    return probabilities.numpy(), float(mirror_logit)
