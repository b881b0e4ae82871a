"""A workaround that makes torch's optimisers safe to create in Slicer's own process."""

import sys


def importCompilerWithoutTriton() -> None:
    """Create a first optimiser, which imports torch's compiler, while Triton is hidden.

    Triton's LLVM clashes with the one that Mesa has loaded for the views, and Slicer crashes. Training needs no Triton.
    """
    if "triton" in sys.modules:
        return
    import torch

    sys.modules["triton"] = None  # type: ignore[assignment]
    try:
        torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()
    finally:
        del sys.modules["triton"]
