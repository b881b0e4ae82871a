import subprocess
import sys

from wholelung.jobs import TrainingRequest
from wholelung.training.config import TrainingConfig
from wholelung.utils.filesystem import lock_directory
from wholelung.utils.progress import StepEvent
from wholelung.worker import JobFailedEvent, decode_event, write_job_request


def start_training(job_directory, data_directory, config):
    write_job_request(job_directory, TrainingRequest(data_directory, job_directory.parent / "run", config))
    return subprocess.Popen([sys.executable, "-m", "wholelung.worker", job_directory], stdout=subprocess.PIPE)


def test_failure_is_last_event(tmp_path):
    job_directory = tmp_path / "job"
    with lock_directory(job_directory), start_training(job_directory, tmp_path / "absent", TrainingConfig()) as child:
        event = decode_event(child.stdout.readlines()[-1])
    assert isinstance(event, JobFailedEvent)
    assert "does not exist" in event.message


def test_worker_exits_when_lock_is_released(patients, tmp_path):
    job_directory = tmp_path / "job"
    with lock_directory(job_directory):
        child = start_training(job_directory, patients, TrainingConfig(epochs=9999))
        assert any(isinstance(decode_event(line), StepEvent) for line in child.stdout)
    try:
        assert child.wait(timeout=30) == 1
    finally:
        child.kill()
    assert not job_directory.exists()
