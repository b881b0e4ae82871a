"""Replay of a training step as a CUDA graph. A step has thousands of small kernels, so launching them dominates it."""

import os
from collections.abc import Callable

import torch
from torch import Tensor

from ..inference.device import Device

# These steps create the optimisers' state and the libraries' workspaces, which must exist before the capture.
_EAGER_CALL_COUNT = 3


def is_graph_replay_enabled(device: Device) -> bool:
    """Return whether steps on `device` are replayed. This is opt-in, because it has not been run on a GPU.

    Gradient scaling for float16 waits for the device, and older schedulers replace the learning rate's tensor.
    """
    is_enabled = os.environ.get("WHOLELUNG_CUDA_GRAPH") == "1"
    return (
        is_enabled and device.name == "cuda" and device.autocast_dtype == torch.bfloat16 and torch.__version__ >= "2.5"
    )


class GraphedFunction:
    """Calls `function` a few times, then captures it and replays the graph on every further call.

    Args:
        function: It must read its inputs from tensors that are updated in place, and never wait for the device.
        generator: The CUDA generator that `function` samples from. Each replay advances it.
    """

    def __init__(self, function: Callable[[], Tensor], generator: torch.Generator) -> None:
        self._function = function
        self._graph = torch.cuda.CUDAGraph()
        self._graph.register_generator_state(generator)
        self._stream = torch.cuda.Stream()
        self._call_count = 0

    def __call__(self) -> Tensor:
        if self._call_count < _EAGER_CALL_COUNT:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._result = self._function()
            torch.cuda.current_stream().wait_stream(self._stream)
        else:
            if self._call_count == _EAGER_CALL_COUNT:
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._result = self._function()
            self._graph.replay()
        self._call_count += 1
        return self._result.clone()
