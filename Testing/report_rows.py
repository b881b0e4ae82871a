"""Rows of results.csv with known values, and reports of such rows."""

import json

from wholelung.report.writer import write_report
from wholelung.results.case_record import CaseRecord
from wholelung.results.table import write_table

DSCS = [0.97, 0.95, 0.99, 0.96, 0.98, 0.93]
DIAMETERS_MM = [260, 300, 220, 250, 240, 330]
VOLUMES_ML = [4000, 3000, 6000, 2500, 5000, 3500]
RECORDS = [
    CaseRecord(
        f"c{index}",
        "ok",
        modality="ct",
        dsc=dsc,
        effective_diameter_mm=diameter_mm,
        lung_volume_ml=volume_ml,
        predicted_volume_ml=volume_ml + 100 * index,
        hd95_mm=10 - index,
        content_hash=str(index),
    )
    for index, (dsc, diameter_mm, volume_ml) in enumerate(zip(DSCS, DIAMETERS_MM, VOLUMES_ML, strict=True))
]


def build_radiographs(modality, view="frontal", count=4, **columns):
    """Return rows of different patients, whose confidence rises from 0.90 in steps of 0.01."""
    names = [f"{modality}-{view}-{index}" for index in range(count)]
    return [
        CaseRecord(
            name,
            "ok",
            modality=modality,
            view=view,
            content_hash=name,
            patient=f"patient{index}",
            confidence=0.9 + index / 100,
            **columns,
        )
        for index, name in enumerate(names)
    ]


def report_rows(directory, records, compare_with=None):
    """Return the report of a table without images, and the content of its statistics.json."""
    write_table(directory, records, {})
    return write_report(directory, compare_with), json.loads((directory / "statistics.json").read_text())
