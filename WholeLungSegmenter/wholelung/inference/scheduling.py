"""How network calls share the hardware: on the CPU one core each, and on a GPU several in one batch.

torch's OpenMP threads spin at the end of each operation until all have arrived. Beside one busy process, that makes a
small network several times slower. Whole calls on separate threads never wait for each other.
"""

import functools
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import torch

Input = TypeVar("Input")
Output = TypeVar("Output")
# Maps images of shape [batch, row, column] to an array with the same first axis.
RunBatch = Callable[[np.ndarray], np.ndarray]

# One input keeps up to four threads busy, so a call gets further threads only where that leaves cores idle.
_CONCURRENT_CALL_COUNT = 4
_POOL_LOCK = threading.Lock()


def map_on_cpu(run_network: Callable[[Input], Output], inputs: Iterable[Input]) -> list[Output]:
    """Call `run_network` for all `inputs` at once, on threads that have their own torch thread count.

    The caller's torch settings are neither changed nor, like its autograd mode, passed on.
    """
    with _POOL_LOCK:
        pool = _get_thread_pool(os.getpid())
    return list(pool.map(run_network, inputs))


class CallBatcher:
    """Merges the images of concurrent callers, such as a batch's cases, into one call for each image shape.

    No caller waits for others to arrive: a call takes the images that were queued while the device was busy.
    """

    def __init__(self) -> None:
        self._queue: deque[tuple[np.ndarray, Future[np.ndarray]]] = deque()
        self._device_lock = threading.Lock()

    def map_images(self, run_network: RunBatch, images: Iterable[np.ndarray]) -> list[np.ndarray]:
        """Return the output for each image of shape [row, column]. All callers must pass the same network."""
        requests = [(image, Future[np.ndarray]()) for image in images]
        self._queue.extend(requests)
        with self._device_lock:
            requests_by_shape = defaultdict(list)
            while self._queue:
                image, future = self._queue.popleft()
                requests_by_shape[image.shape].append((image, future))
            for group in requests_by_shape.values():
                self._run_requests(run_network, group)
        return [future.result() for _, future in requests]

    @staticmethod
    def _run_requests(run_network: RunBatch, requests: list[tuple[np.ndarray, Future[np.ndarray]]]) -> None:
        try:
            outputs = run_network(np.stack([image for image, _ in requests]))
        except BaseException as error:  # Each caller raises it. Otherwise the others would wait forever.
            for _, future in requests:
                future.set_exception(error)
            return
        for (_, future), output in zip(requests, outputs, strict=True):
            future.set_result(output)


@functools.cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Start the threads. A forked process inherits none of them, so each `process_id` has its own pool."""
    # Without OpenMP, torch has one global pool, whose threads sleep while they wait.
    if not torch.backends.openmp.is_available():
        return ThreadPoolExecutor(_CONCURRENT_CALL_COUNT, "wholelung-network")
    with ThreadPoolExecutor(1) as temporary_thread:
        default_thread_count = temporary_thread.submit(torch.get_num_threads).result()
        barrier = threading.Barrier(_CONCURRENT_CALL_COUNT)

        def configure_thread(_: int) -> None:
            torch.get_num_threads()  # A thread's first use of torch applies the default, so it must come first.
            barrier.wait()  # So that each call runs on another thread.
            torch.set_num_threads(max(1, default_thread_count // _CONCURRENT_CALL_COUNT))

        pool = ThreadPoolExecutor(_CONCURRENT_CALL_COUNT, "wholelung-network")
        list(pool.map(configure_thread, range(_CONCURRENT_CALL_COUNT)))
        # set_num_threads applies to its own thread, but also becomes the default of threads that start later.
        temporary_thread.submit(torch.set_num_threads, default_thread_count).result()
    return pool
