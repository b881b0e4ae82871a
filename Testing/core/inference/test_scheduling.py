import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import wholelung
from wholelung.inference.device import Device, build_cpu_device
from wholelung.inference.predictor import Predictor
from wholelung.inference.scheduling import CallBatcher
from wholelung.model.serialisation import load_model
from wholelung.model.spec import ModelSpec
from wholelung.model.unet import build_network, fold_batch_norms


@pytest.mark.skipif(not torch.backends.openmp.is_available(), reason="this torch has one global thread pool")
def test_network_threads_leave_callers_thread_count():
    code = """if True:
        from concurrent.futures import ThreadPoolExecutor
        import torch
        from wholelung.inference.scheduling import map_on_cpu
        torch.set_num_threads(3)
        assert set(map_on_cpu(lambda _: torch.get_num_threads(), range(20))) == {1}
        assert torch.get_num_threads() == ThreadPoolExecutor().submit(torch.get_num_threads).result() == 3
        import os, signal
        if hasattr(os, "fork") and (process_id := os.fork()) == 0:
            signal.alarm(60)
            os._exit(map_on_cpu(abs, [-7])[0])
        assert not hasattr(os, "fork") or os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]) == 7
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_queued_callers_share_one_call_for_each_shape():
    batcher = CallBatcher()
    batch_shapes = []
    is_running = threading.Event()
    shapes = [(2, 2), (2, 2), (3, 2), (2, 2)]

    def negate_images(images):
        batch_shapes.append(images.shape)
        while not is_running.is_set() and len(batcher._queue) < len(shapes):
            time.sleep(0.001)
        is_running.set()
        return -images

    images = [np.full(shape, index) for index, shape in enumerate([(2, 2), *shapes])]
    with ThreadPoolExecutor(len(images)) as pool:
        futures = [pool.submit(batcher.map_images, negate_images, images[:1])]
        while not batch_shapes:
            time.sleep(0.001)
        futures += [pool.submit(batcher.map_images, negate_images, [image]) for image in images[1:]]
    assert sorted(batch_shapes) == [(1, 2, 2), (1, 3, 2), (3, 2, 2)]
    for future, image in zip(futures, images, strict=True):
        np.testing.assert_array_equal(future.result(), [-image])


def test_batched_calls_match_separate_calls():
    model = load_model(wholelung.BUNDLED_MODEL)
    images = [np.random.default_rng(index).random((40, size), np.float32) for index, size in enumerate((40, 56, 40))]
    # Any name but "cpu" takes the path of a GPU.
    batched = Predictor(model, Device("cpu:0", "batched"))
    expected_maps = Predictor(model, build_cpu_device()).predict_maps(images)
    for maps, expected in zip(batched.predict_maps(images), expected_maps, strict=True):
        np.testing.assert_allclose(list(maps.values()), list(expected.values()), atol=1e-3)
    assert batched.device.description == "batched"


@pytest.mark.parametrize("architecture", ["compact", "classic"])
def test_folded_network_has_same_outputs(architecture):
    network = build_network(ModelSpec(architecture, (4, 8), "ray_sum", ("lung",)))
    images = torch.rand(2, 1, 16, 16)
    network(images + 1)  # Moves the running statistics.
    folded = fold_batch_norms(network)
    assert network.training
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    torch.testing.assert_close(folded(images), network.eval()(images), atol=1e-5, rtol=1e-4)
