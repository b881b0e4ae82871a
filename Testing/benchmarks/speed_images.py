"""The part of the speed benchmark that works on loaded images."""

import importlib.util
import runpy
import uuid
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from PIL import Image

import wholelung
import xrays
from wholelung.cases.input_case import InputCase
from wholelung.image.volume import Volume
from wholelung.inference.device import select_device
from wholelung.inference.model_selection import load_predictor
from wholelung.model.serialisation import Model
from wholelung.model.unet import build_network
from wholelung.training.config import PRESETS
from wholelung.training.data.preprocessing import preprocess_cases
from wholelung.training.trainer import Trainer
from wholelung.utils.progress import ignore_progress

from .measure import measure_cost, print_header, print_row, print_time, time_median, time_once

XRAY_SIDES_PX = (512, 3000, 8000)
segment_on_cpu = partial(wholelung.segment, device="cpu")


def time_baselines(typical_ct):
    voxels = sitk.GetArrayViewFromImage(typical_ct)
    print_time(
        "One windowed pass over the voxels", time_median(lambda: [plane.clip(-1400, 200).sum(0) for plane in voxels])
    )
    time_lungmask(typical_ct)


def time_lungmask(typical_ct):
    """Its network alone, over the slices at 256 x 256 in its batches of 20. Untrained weights time the same."""
    if not (package := importlib.util.find_spec("lungmask")):
        print("| `lungmask` | | not installed |")
        return
    # Only the network's file is run, so none of the package's own dependencies is needed.
    unet = runpy.run_path(str(Path(package.origin).with_name("resunet.py")))["UNet"]
    network = unet(n_classes=3, padding=True, depth=5, up_mode="upsample", batch_norm=True, residual=False).eval()
    batches = torch.rand(typical_ct.GetDepth(), 1, 256, 256).split(20)
    with torch.inference_mode():
        print_time(
            "The network of `lungmask` over the slices", time_once(lambda: [network(batch).shape for batch in batches])
        )


def time_device(typical_ct, device):
    predictor, result = load_predictor(device=device), wholelung.segment(typical_ct, device=device)
    image = predictor.model.spec.preprocess_ray_sum(result.radiograph)
    print_time(
        f"Our network alone, {device}",
        time_median(lambda: predictor.predict_maps([image])),
        predictor.device.description,
    )
    if device != "cpu":
        difference = abs(result.dsc - segment_on_cpu(typical_ct).dsc)
        seconds = time_median(lambda: wholelung.segment(typical_ct, device=device))
        print_time(f"`wholelung.segment`, {device}", seconds, f"its DSC is within {difference:.5f} of the CPU's")
    for preset_name in ("default", "xray"):
        preset = PRESETS[preset_name]
        seconds = time_training_step(preset, build_training_cases(typical_ct, preset), device)
        print_time(f"A training step of {preset.batch_size} samples, `{preset_name}`, {device}", seconds)


def time_cts(sizes):
    for view in ("frontal", "lateral"):
        print_row(
            f"`wholelung.segment`, {view}", (measure_cost(partial(segment_on_cpu, ct, view=view)) for ct in sizes)
        )
    for preset_name in ("default", "xray"):
        costs = (measure_cost(partial(build_training_cases, ct, PRESETS[preset_name]), 3) for ct in sizes)
        print_row(f"Preparing a training pair, `{preset_name}`", costs)


def time_xrays():
    print_header("X-ray", *(f"{side_px} x {side_px}" for side_px in XRAY_SIDES_PX))
    print_row(
        "`wholelung.segment`", (measure_cost(partial(segment_on_cpu, build_xray(side_px))) for side_px in XRAY_SIDES_PX)
    )


def build_xray(side_px):
    raster_image = Image.fromarray(xrays.simulate_xray()[0].astype(np.float32)).resize((side_px, side_px))
    image = sitk.GetImageFromArray(np.asarray(raster_image).clip(min=0).astype(np.uint16))
    image.SetSpacing((360 / side_px, 340 / side_px))
    return image


def build_training_cases(ct, preset):
    uncached = InputCase("ct", "", uuid.uuid4().hex, lambda: Volume.from_image(ct), is_in_memory=True)
    return preprocess_cases([uncached], "ct", preset, ignore_progress)


def time_training_step(preset, cases, device):
    model = Model(preset.spec, build_network(preset.spec))
    trainer = Trainer(model, preset, cases, select_device(device), step_count=100)

    def run_step():
        return trainer.train_step(cases * preset.batch_size).item()

    for _ in range(4):  # On CUDA, these steps capture the graph.
        run_step()
    return time_median(run_step)
