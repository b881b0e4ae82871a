"""Times each feature at three sizes: in Python, on the command line and, if Slicer is found, in the panel."""

import argparse
import functools
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk
import torch

from application.launch import SLICER, runInSlicer
from wholelung.image.volume import LOWEST_HU

from . import speed_features, speed_files, speed_images, speed_study, speed_targets
from .measure import print_header, print_row


@dataclass
class Workload:
    """The inputs of the sections, each built on first use.

    Attributes:
        directory: A temporary directory.
        training_data: A directory of CTs, or None.
        baseline: A checkout of another release, or None.
    """

    typical_ct: sitk.Image
    directory: Path
    training_data: Path | None
    baseline: Path | None

    @functools.cached_property
    def cts(self):
        return build_ct_sizes(self.typical_ct)

    @functools.cached_property
    def paths_by_format(self):
        return speed_files.save_in_each_format(self.cts, self.directory)

    def print_ct_header(self, title):
        sizes = (" x ".join(map(str, ct.GetSize())) + f", {ct.GetNumberOfPixels() * 2 / 1e6:.0f} MB" for ct in self.cts)
        print_header(title, *sizes)


def build_ct_sizes(typical_ct):
    return sitk.BinShrink(typical_ct, (2, 2, 2)), typical_ct, sitk.Expand(typical_ct, (2, 1, 5))


def time_targets(workload):
    ct = workload.typical_ct
    ct_path = workload.directory / "typical.nrrd"
    sitk.WriteImage(ct, ct_path)
    print_header("Work", "Time", "Compared with", "Ratio", "Target")
    speed_targets.compare_with_paper(ct)
    if workload.baseline:
        speed_targets.compare_with_baseline(ct_path, workload.baseline)
    speed_targets.compare_with_idle(ct)
    speed_targets.compare_dicom_work(ct, workload.directory)
    if SLICER:
        run_slicer_script("in_slicer_first_apply.py", workload.directory, ct_path)
    else:
        print_row("The first Apply", ("", "", "", "not run: Slicer was not found"))
    if workload.training_data:
        speed_targets.time_default_training(workload.training_data, workload.directory)
    else:
        print_row("Default training", ("", "", "", "not run: it needs `--training-data`"))


def time_steps(workload):
    print_header("Work", "Time", "")
    speed_images.time_baselines(workload.typical_ct)
    for device in ("cpu", "cuda")[: 1 + torch.cuda.is_available()]:
        speed_images.time_device(workload.typical_ct, device)
    speed_files.time_help()


def time_cts(workload):
    workload.print_ct_header("CT")
    speed_images.time_cts(workload.cts)


def time_diseased_lungs(workload):
    workload.print_ct_header("Diseased lungs")
    speed_features.time_diseased_lungs(workload.typical_ct, build_ct_sizes)


def time_scouts(workload):
    workload.print_ct_header("A scout of a CT")
    speed_features.time_scouts(workload.cts, workload.directory)


def time_review(workload):
    workload.print_ct_header("Review of one case")
    speed_features.time_review(workload.paths_by_format["DICOM"], workload.directory)


def time_export(workload):
    workload.print_ct_header("Export of one DICOM series")
    speed_study.time_exports(workload.cts, workload.directory)


def time_files(workload):
    workload.print_ct_header("CT files")
    speed_files.time_batches(workload.paths_by_format, workload.directory)
    speed_files.time_command(workload.paths_by_format[".nii.gz"], workload.directory)


def time_slicer(workload):
    if SLICER:
        xray_path = workload.directory / "xray.nrrd"
        sitk.WriteImage(speed_images.build_xray(3000), xray_path)
        run_slicer_script("in_slicer.py", workload.directory, xray_path, *workload.paths_by_format["uncompressed NRRD"])


def run_slicer_script(file_name, directory, *arguments):
    """Print the script's table rows, or all its output if it has none."""
    output = runInSlicer(
        Path(__file__).with_name(file_name), speed_files.create_directory(directory), *arguments
    ).stdout
    rows = "\n".join(line for line in output.splitlines() if line.startswith("|"))
    print(rows.replace("| Work", "\n| Work") or output)


SECTIONS = {
    "targets": time_targets,
    "steps": time_steps,
    "cts": time_cts,
    "diseased": time_diseased_lungs,
    "scouts": time_scouts,
    "review": time_review,
    "export": time_export,
    "files": time_files,
    "xrays": lambda workload: speed_images.time_xrays(),
    "studies": lambda workload: speed_files.time_many_cases(workload.directory),
    "report": lambda workload: speed_study.time_reports(workload.directory),
    "slicer": time_slicer,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ct", help="an axial CT of about 512 x 512 x 133")
    parser.add_argument("--section", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="default: all")
    parser.add_argument("--training-data", type=Path, metavar="DIR", help="CTs on which to time default training")
    parser.add_argument("--baseline", type=Path, metavar="DIR", help="a checkout of a release to compare with")
    arguments = parser.parse_args()
    ct = sitk.Clamp(sitk.ReadImage(arguments.ct), sitk.sitkInt16, LOWEST_HU)
    # An installed package has its bytecode, so a timed command must not compile the sources each time.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["WHOLELUNG_HOME"] = temporary
        workload = Workload(ct, Path(temporary), arguments.training_data, arguments.baseline)
        for section in arguments.section:
            SECTIONS[section](workload)


if __name__ == "__main__":
    main()
