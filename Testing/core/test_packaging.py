import json
import re
import subprocess
import sys

from package import MODULE, ROOT, get_listed_files


def test_cmake_lists_every_file():
    files = [path.relative_to(MODULE) for path in MODULE.rglob("*") if path.is_file()]
    names = {
        path.as_posix() for path in files if not any(part.endswith(("__pycache__", ".egg-info")) for part in path.parts)
    }
    assert get_listed_files("SCRIPTS") == {name for name in names if name.endswith(".py")}
    assert get_listed_files("RESOURCES") == names - get_listed_files("SCRIPTS") - {"CMakeLists.txt"}


def test_catalogue_entry_matches_cmake():
    entry = json.loads((ROOT / "Resources" / "WholeLungSegmenter.json").read_text())
    settings = dict(re.findall(r'^set\(EXTENSION_(\w+) "(.*)"\)', (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE))
    assert (entry["scm_url"], entry["build_dependencies"]) == (settings["HOMEPAGE"], settings["DEPENDS"].split())
    raw = f"{entry['scm_url'].replace('github', 'raw.githubusercontent')}/{entry['scm_revision']}/"
    for url in (settings["ICONURL"], *settings["SCREENSHOTURLS"].split()):
        assert (ROOT / url.removeprefix(raw)).is_file(), url


def test_commands_open_no_socket(patients, tmp_path):
    code = """if True:
        import sys
        from wholelung.cli import main
        events = set()
        sys.addaudithook(lambda event, _: events.add(event))
        assert not main(["train", "patients", "--out", "run", "--epochs", "1", "--epoch-samples", "8"])
        assert not main(["segment", "patients", "--out", "out"]) and not main(["report", "out"])
        assert "open" in events
        assert not [event for event in events - {"socket.gethostname"} if event.startswith("socket.")]
    """
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
