"""What `wholelung train-reference` runs."""

from collections.abc import Collection, Iterator
from pathlib import Path

import torch

from ...cases.discovery import discover_cases
from ...cases.manifest import find_manifest
from ...errors import InputError
from ...image.hashing import compute_content_hash
from ...image.volume import Volume, check_ct_units
from ...projection.ray_sum import project_ct
from ...reference.aerated_lungs import find_aerated_lungs
from ...reference.chest import find_chest
from ...reference.network import ReferenceNetwork, read_network, save_network
from ...utils.filesystem import write_atomically
from ...utils.progress import LogEvent, ProgressCallback, ProgressTracker, ignore_progress
from .optimisation import optimise_network
from .sampling import build_source_maps

_BATCH_SIZE = 2
_SAVE_INTERVAL_STEPS = 100


def train_reference_network(
    data_directory: Path,
    output_path: Path,
    step_count: int,
    *,
    excluded_cases: Collection[str] = (),
    initial_path: Path | None = None,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Train the reference network on the CPU, and write it to `output_path` at intervals and at the end.

    Args:
        data_directory: CTs with a cases.csv. Only its train split is read.
        output_path: The weights file.
        step_count: The number of optimiser steps.
        excluded_cases: The CTs with much airless lung, for which thresholds give a wrong truth.
        initial_path: Weights to continue from, in place of random ones.
        seed: Decides the initial weights and the synthetic disease.
        progress: Receives the mean loss of each interval.

    Raises:
        InputError: If `step_count` is not positive, an excluded case is unknown, or no CT remains.
    """
    if step_count < 1:
        raise InputError(f"step_count must be at least 1, got {step_count}.")
    torch.manual_seed(seed)
    network, content_hashes = read_network(initial_path) if initial_path else (ReferenceNetwork(), [])
    network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    sources = []
    for ct in _read_training_cts(data_directory, excluded_cases, progress):
        _, coarse_ct = project_ct(ct)
        lungs = find_aerated_lungs(coarse_ct, find_chest(coarse_ct))
        sides = lungs.to_volume().resample_nearest(coarse_ct.grid)
        sources.append(torch.from_numpy(build_source_maps(coarse_ct, sides)))
        content_hashes.append(compute_content_hash(ct.voxels))
    if not sources:
        raise InputError(f"data_directory must hold a CT that cases.csv puts in the train split, got {data_directory}.")

    tracker = ProgressTracker(step_count)
    losses = []

    def report_step(step: int, loss: float) -> None:
        losses.append(loss)
        progress(tracker.build_step_event(f"Step {step} of {step_count}", step))
        if step % _SAVE_INTERVAL_STEPS == 0 or step == step_count:
            with write_atomically(output_path) as temporary_path:
                save_network(network, temporary_path, sorted(set(content_hashes)))
            progress(LogEvent(f"Step {step} of {step_count}: loss {sum(losses) / len(losses):.4f}"))
            losses.clear()

    optimise_network(network, sources, step_count, _BATCH_SIZE, seed, report_step)


def _read_training_cts(
    data_directory: Path, excluded_cases: Collection[str], progress: ProgressCallback
) -> Iterator[Volume]:
    cases = discover_cases([data_directory])
    manifest = find_manifest(data_directory, progress)
    unknown_names = set(excluded_cases) - {case.name for case in cases}
    if unknown_names:
        raise InputError(f"excluded_cases names {min(unknown_names)}, but the data has no such case.")
    for case in cases:
        if case.name in manifest and manifest[case.name].split == "train" and case.name not in excluded_cases:
            ct = case.read_ct()
            check_ct_units(ct)
            yield ct
