"""The command line. Each command imports what it needs, so that `--help` returns at once."""

import argparse
import io
import logging
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from . import SAMPLE_CT, __version__
from .errors import WholeLungError
from .options import DEFAULT_MARGIN_MM, DEVICES, EXPORT_FORMATS, LABEL_METHODS, PRESET_NAMES, VIEWS
from .utils.dependencies import require_torch
from .utils.progress import Event, StepEvent, format_duration

_INTERRUPTED_EXIT_STATUS = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="wholelung: %(message)s")
    arguments = _build_parser().parse_args(argv)
    try:
        return int(arguments.run_command(arguments))
    except WholeLungError as error:
        print(f"wholelung: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("wholelung: interrupted. Run the same command to resume.", file=sys.stderr)
        return _INTERRUPTED_EXIT_STATUS


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "wholelung",
        description="Whole-lung segmentation on ray sums of chest CT, scouts and X-rays.",
        epilog="Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="segment the bundled sample CT")
    demo.add_argument("--out", type=Path, required=True, metavar="DIR", help="the results directory")
    demo.set_defaults(run_command=_run_segment, inputs=[SAMPLE_CT], model=None, device="auto", label=None, masks=None)
    demo.set_defaults(view=None, margin=DEFAULT_MARGIN_MM)

    segment = commands.add_parser("segment", help="segment CTs and X-rays: files, directories and DICOM trees")
    segment.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="a file or a directory")
    segment.add_argument("--out", type=Path, required=True, metavar="DIR", help="the results directory")
    segment.add_argument("--model", metavar="FILE", help="a trained model (default: the bundled one)")
    segment.add_argument("--view", choices=VIEWS, help="a CT's projection (default: the model's, or frontal)")
    segment.add_argument(
        "--margin", type=float, default=DEFAULT_MARGIN_MM, metavar="MM", help="of the scan range (default: %(default)g)"
    )
    segment.set_defaults(run_command=_run_segment)

    report = commands.add_parser("report", help="write the tables and figures of a results directory")
    report.add_argument("results_directory", type=Path, metavar="DIR")
    report.add_argument("--compare", type=Path, metavar="DIR", help="other results to compare with, case by case")
    report.set_defaults(run_command=_run_report)

    export = commands.add_parser("export", help="write the masks of a results directory as DICOM SEG or NIfTI")
    export.add_argument("results_directory", type=Path, metavar="DIR")
    export.add_argument("--format", choices=EXPORT_FORMATS, default="dicom-seg", help="default: %(default)s")
    export.add_argument("--out", type=Path, required=True, metavar="DIR", help="outside the results directory")
    export.add_argument("--overwrite", action="store_true", help="replace the files of an earlier export")
    export.set_defaults(run_command=_run_export)

    train = commands.add_parser("train", help="train a model, or resume an unfinished run")
    train.add_argument("data", type=Path, metavar="DATA", help="a directory of CT files or DICOM series")
    train.add_argument("--out", type=Path, required=True, metavar="RUN", help="the run directory")
    train.add_argument("--preset", choices=PRESET_NAMES, default="default")
    train.add_argument("--epochs", type=int, metavar="N", help="default: the preset's")
    train.add_argument("--epoch-samples", type=int, dest="min_epoch_samples", metavar="N", help="default: the preset's")
    train.add_argument("--batch-size", type=int, metavar="N", help="default: the preset's")
    train.add_argument("--learning-rate", type=float, metavar="RATE", help="default: the preset's")
    train.add_argument("--seed", type=int, default=0, metavar="N", help="decides the split and the augmentation")
    train.add_argument("--start-from", metavar="FILE", help="a model to fine-tune, or 'bundled'")
    train.add_argument("--exclude", nargs="+", default=[], metavar="CASE", help="cases to leave out")
    train.add_argument("--xrays", metavar="DIR", help="real X-rays with masks, for the xray preset")
    train.add_argument("--lung-shapes", metavar="DIR", help="3D lung masks to warp the training CTs onto")
    train.set_defaults(run_command=_run_train)

    reference = commands.add_parser("train-reference", help="train the network that labels diseased lungs in a CT")
    reference.add_argument("data", type=Path, metavar="DATA", help="a directory of CTs with a cases.csv")
    reference.add_argument("--out", type=Path, required=True, metavar="FILE", help="the weights file")
    reference.add_argument("--steps", type=int, default=5000, metavar="N", help="default: %(default)s")
    reference.add_argument("--seed", type=int, default=0, metavar="N", help="decides the synthetic disease")
    reference.add_argument("--start-from", type=Path, metavar="FILE", help="weights to continue from")
    reference.add_argument("--exclude", nargs="+", default=[], metavar="CASE", help="cases with much airless lung")
    reference.set_defaults(run_command=_run_train_reference)

    for command in (segment, train):
        command.add_argument("--device", choices=DEVICES, default="auto")
        command.add_argument("--label", choices=LABEL_METHODS, help="projected 3D lungs, or the paper's Sobel edges")
        command.add_argument("--masks", metavar="DIR", help="your own masks, named after the cases")
    return parser


def _run_segment(arguments: argparse.Namespace) -> int:
    from .cases.registry import get_input_registry_path
    from .results.batch import BatchOptions, format_batch_summary, run_batch

    options = BatchOptions(
        model=arguments.model,
        device=arguments.device,
        label_method=arguments.label or "lungs",
        masks=arguments.masks,
        view=arguments.view,
        margin_mm=arguments.margin,
    )
    records = run_batch(arguments.inputs, arguments.out, options, _print_event)
    print(f"{format_batch_summary(records)} Results: {arguments.out / 'results.csv'}")
    if any(record.case.startswith(("dicom-", "input-")) for record in records):
        print(f"The private table of each pseudonym's input: {get_input_registry_path()}")
    return 0 if all(record.is_ok for record in records) else 1


def _run_report(arguments: argparse.Namespace) -> int:
    from .report.writer import write_report

    report = write_report(arguments.results_directory, arguments.compare)
    for name, text in report.format_lines():
        print(f"  {name}: {text}" if text else name)
    print(f"Report: {report.path}")
    return 0


def _run_export(arguments: argparse.Namespace) -> int:
    from .export.writer import export_results, format_export_summary

    cases = export_results(
        arguments.results_directory,
        arguments.out,
        arguments.format,
        overwrite=arguments.overwrite,
        progress=_print_event,
    )
    print(f"{format_export_summary(cases)} Files: {arguments.out}")
    return 1 if any(case.error for case in cases) else 0


def _run_train(arguments: argparse.Namespace) -> int:
    require_torch()
    from .training.config import TrainingConfig
    from .training.engine import train_model

    names = ("preset", "epochs", "min_epoch_samples", "batch_size", "learning_rate", "seed", "device")
    options = {name: getattr(arguments, name) for name in (*names, "start_from", "masks", "xrays", "lung_shapes")}
    config = TrainingConfig(**options, label_method=arguments.label, exclude=tuple(arguments.exclude))
    print(f"Model: {train_model(arguments.data, arguments.out, config, _print_event)}")
    return 0


def _run_train_reference(arguments: argparse.Namespace) -> int:
    require_torch()
    from .training.reference_network.command import train_reference_network

    train_reference_network(
        arguments.data,
        arguments.out,
        arguments.steps,
        excluded_cases=arguments.exclude,
        initial_path=arguments.start_from,
        seed=arguments.seed,
        progress=_print_event,
    )
    return 0


def _print_event(event: Event) -> None:
    """Print a line for each event. A StepEvent is shown on a terminal only, where the next event overwrites it."""
    # Spaces erase the previous line, because a Windows console may print escape sequences as text.
    width = shutil.get_terminal_size().columns - 1 if sys.stdout.isatty() else 0
    if not isinstance(event, StepEvent):
        print(event.message.ljust(width), flush=True)
    elif width:
        print(f"{event.message}, {format_duration(event.seconds_left or 0)} left".ljust(width), end="\r", flush=True)
