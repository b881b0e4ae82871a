"""The two U-Nets. Each maps [batch, 1, row, column] of any size to [batch, output, row, column]."""

import copy
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .spec import ModelSpec

# The radius in pixels and the gain of each high-pass input channel.
_HIGH_PASS_FILTERS = ((1, 40), (4, 12))


def build_network(spec: ModelSpec) -> nn.Module:
    """Return the randomly initialised network that `spec` describes."""
    architecture = CompactUNet if spec.architecture == "compact" else ClassicUNet
    network = architecture(spec.widths, len(spec.outputs))
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def transfer_weights(source: nn.Module, source_spec: ModelSpec, target: nn.Module, target_spec: ModelSpec) -> None:
    """Copy the weights between two networks that differ only in their outputs. An output that is new starts at 0."""
    weights = source.state_dict()
    for name in ("head.weight", "head.bias"):
        filters = dict(zip(source_spec.outputs, weights[name].chunk(len(source_spec.outputs)), strict=True))
        zeros = torch.zeros_like(filters[source_spec.outputs[0]])
        weights[name] = torch.cat([filters.get(output, zeros) for output in target_spec.outputs])
    target.load_state_dict(weights)


def fold_batch_norms(network: nn.Module) -> nn.Module:
    """Return a copy for inference, in which each batch normalisation is part of the convolution before it."""
    network = copy.deepcopy(network).eval()
    for block in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index, (convolution, layer) in enumerate(itertools.pairwise(list(block))):
            if isinstance(convolution, nn.Conv2d) and isinstance(layer, nn.BatchNorm2d):
                block[index] = nn.utils.fuse_conv_bn_eval(convolution, layer)
                block[index + 1] = nn.Identity()
    return network


class CompactUNet(nn.Module):
    """A residual U-Net that works at half the input's resolution and has additive skip connections."""

    def __init__(self, widths: Sequence[int], output_count: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList()
        for level, (in_channels, width) in enumerate(itertools.pairwise([1 + len(_HIGH_PASS_FILTERS), *widths])):
            downsampler = _build_conv_block(in_channels, width, kernel_size=3 if level else 4, stride=2)
            self.encoders.append(nn.Sequential(downsampler, _ResidualBlock(width)))
        self.projections = nn.ModuleList(
            _build_conv_block(in_channels, width, kernel_size=1) for width, in_channels in itertools.pairwise(widths)
        )
        self.decoders = nn.ModuleList(_ResidualBlock(width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], 4 * output_count, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        features = _pad_to_multiple(_add_high_pass_channels(image), 2 ** len(self.encoders))
        skips = []
        for encoder in self.encoders:
            features = encoder(features)
            skips.append(features)
        for level in reversed(range(len(self.decoders))):
            upsampled = functional.interpolate(self.projections[level](features), scale_factor=2.0)
            features = self.decoders[level](upsampled + skips[level])
        return functional.pixel_shuffle(self.head(features), 2)[..., : image.shape[2], : image.shape[3]]


class ClassicUNet(nn.Module):
    """The paper's network: Ronneberger's U-Net with batch normalisation and padded convolutions."""

    def __init__(self, widths: Sequence[int], output_count: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(
            _build_double_conv_block(in_channels, width) for in_channels, width in itertools.pairwise([1, *widths])
        )
        self.upsamplers = nn.ModuleList(
            nn.ConvTranspose2d(in_channels, width, 2, stride=2) for width, in_channels in itertools.pairwise(widths)
        )
        self.decoders = nn.ModuleList(_build_double_conv_block(2 * width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], output_count, 1)

    def forward(self, image: Tensor) -> Tensor:
        features = _pad_to_multiple(image, 2 ** len(self.decoders))
        skips = []
        for level, encoder in enumerate(self.encoders):
            features = encoder(functional.max_pool2d(features, 2) if level else features)
            skips.append(features)
        for level in reversed(range(len(self.decoders))):
            features = self.decoders[level](torch.cat([skips[level], self.upsamplers[level](features)], dim=1))
        return self.head(features)[..., : image.shape[2], : image.shape[3]]


class _ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = _build_double_conv_block(width, width)[:-1]

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu_(features + self.body(features))


def apply_box_filter(image: Tensor, radius: int) -> Tensor:
    """Return the mean of [batch, channel, row, column] over squares of `2 * radius + 1` pixels a side."""
    mean = functional.pad(image, (radius,) * 4, mode="replicate")
    for axis in (2, 3):
        shifted = [mean.narrow(axis, offset, image.shape[axis]) for offset in range(2 * radius + 1)]
        mean = torch.stack(shifted).mean(dim=0)
    return mean


def _build_conv_block(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, (kernel_size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def _build_double_conv_block(in_channels: int, out_channels: int) -> nn.Sequential:
    return nn.Sequential(*_build_conv_block(in_channels, out_channels), *_build_conv_block(out_channels, out_channels))


def _add_high_pass_channels(image: Tensor) -> Tensor:
    """A recess darkens the abdomen by a few percent, which half precision would lose."""
    high_passes = [torch.tanh(gain * (image - apply_box_filter(image, radius))) for radius, gain in _HIGH_PASS_FILTERS]
    return torch.cat([image, *high_passes], dim=1)


def _pad_to_multiple(image: Tensor, multiple: int) -> Tensor:
    padded = functional.pad(image, (0, -image.shape[3] % multiple, 0, -image.shape[2] % multiple))
    return padded.contiguous(memory_format=torch.channels_last)
