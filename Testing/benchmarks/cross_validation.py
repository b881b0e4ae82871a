"""A preset's accuracy on the train split, with each patient held out once. The test split is not used."""

import argparse
from dataclasses import replace
from pathlib import Path

from wholelung.training.config import TrainingConfig
from wholelung.training.data.dataset import prepare_dataset
from wholelung.training.engine import resume_training
from wholelung.training.run import TrainingRun

from .accuracy import evaluate_models, print_columns

FOLD_COUNT = 3


def train_folds(data_directory, output_directory, config):
    """Train or resume each fold, and return the path of the model that has not seen each case, by case name."""
    entries = [entry for entry in prepare_dataset(data_directory, config) if entry.split != "test"]
    train_entries = [entry for entry in entries if entry.split == "train" and not entry.case.source_name]
    model_paths = {}
    for fold_index in range(FOLD_COUNT):
        held_out_names = {entry.case.name for entry in train_entries[fold_index::FOLD_COUNT]}
        run_directory = output_directory / f"fold{fold_index}"
        if not (run_directory / "run.json").exists():
            fold_entries = [
                replace(entry, split="test") if entry.case.name in held_out_names else entry
                for entry in entries
                if entry.case.source_name not in held_out_names
            ]
            TrainingRun.create(run_directory, config, fold_entries)
        run = TrainingRun.open(run_directory)
        if not run.is_finished:
            resume_training(run_directory)
        model_paths |= {case.name: run.model_path for case in run.get_cases("test")}
    return model_paths


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of CTs with its cases.csv, one CT for each patient")
    parser.add_argument("out", type=Path, help="a directory for the runs, from which an interrupted benchmark resumes")
    parser.add_argument("--preset", choices=("default", "lateral"), default="default")
    for option in ("--epochs", "--epoch-samples", "--batch-size"):
        parser.add_argument(option, type=int, help="default: the preset's")
    parser.add_argument("--lung-shapes", help="a directory of 3D lung masks to warp each fold's CTs onto")
    arguments = parser.parse_args()
    config = TrainingConfig(
        arguments.preset,
        arguments.epochs,
        arguments.batch_size,
        min_epoch_samples=arguments.epoch_samples,
        lung_shapes=arguments.lung_shapes,
    )
    model_paths = train_folds(arguments.data, arguments.out, config)
    print_columns(evaluate_models(arguments.data, {name: [path] for name, path in model_paths.items()}))


if __name__ == "__main__":
    main()
