"""A file that is open in Excel cannot be replaced on Windows."""

import threading

import pytest

from open_files import hold_open
from wholelung.cases.builders import build_failed_case
from wholelung.cases.registry import get_input_registry_path, read_input_registry, register_inputs
from wholelung.cli import main
from wholelung.errors import FileInUseError
from wholelung.training import loop
from wholelung.training.checkpoint import write_history
from wholelung.utils.csv_files import find_latest_csv, read_csv, write_csv
from wholelung.utils.filesystem import write_json


@pytest.fixture
def csv_path(tmp_path):
    write_csv(tmp_path / "table.csv", ["value"], [{"value": "first"}])
    return tmp_path / "table.csv"


@pytest.mark.parametrize("keep_existing", [False, True])
def test_rows_are_pending_until_csv_is_closed(csv_path, caplog, keep_existing):
    with hold_open(csv_path):
        for value in ("second", "third"):
            assert write_csv(csv_path, ["value"], [{"value": value}], keep_existing=keep_existing) is None
        assert read_csv(csv_path) == [{"value": "first"}]
        assert read_csv(find_latest_csv(csv_path)) == [{"value": "third"}]
    assert caplog.text.count("open in another program") == 1

    backup_path = write_csv(csv_path, ["value"], [{"value": "fourth"}], keep_existing=keep_existing)
    assert read_csv(csv_path) == [{"value": "fourth"}]
    assert set(csv_path.parent.iterdir()) == {csv_path, backup_path} - {None}
    assert (backup_path and read_csv(backup_path)) == ([{"value": "first"}] if keep_existing else None)


def test_other_file_in_use_is_an_error(csv_path):
    with hold_open(csv_path), pytest.raises(FileInUseError, match=r"table\.csv .* open in another program"):
        write_json(csv_path, {})
    assert list(csv_path.parent.iterdir()) == [csv_path]


def test_brief_reader_does_not_fail_a_write(csv_path):
    reader = hold_open(csv_path)
    reader.__enter__()
    closer = threading.Timer(0.02, reader.__exit__, (None, None, None))
    closer.start()
    write_json(csv_path, [])
    closer.join()
    assert csv_path.read_text() == "[]"


def test_open_registry_loses_no_entry():
    cases = [build_failed_case(name, f"origin of {name}", "") for name in "abc"]
    register_inputs(cases[:1])
    with hold_open(get_input_registry_path()):
        register_inputs(cases[1:2])
        assert list(read_input_registry()) == ["a", "b"]
    register_inputs(cases[2:])
    assert [row["case"] for row in read_csv(get_input_registry_path())] == ["a", "b", "c"]


@pytest.mark.usefixtures("small_presets")
def test_open_history_does_not_stop_training(patients, tmp_path, monkeypatch):
    def write_open_history(path, history):
        path.touch()
        with hold_open(path):
            write_history(path, history)

    monkeypatch.setattr(loop, "write_history", write_open_history)
    assert main(["train", str(patients), "--out", str(tmp_path / "run")]) == 0
    assert [row["epoch"] for row in read_csv(find_latest_csv(tmp_path / "run" / "history.csv"))] == ["1", "2", "3"]
