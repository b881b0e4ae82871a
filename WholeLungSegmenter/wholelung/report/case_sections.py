"""The report's sections that account for every case: the flow of cases, and the table of all cases."""

from collections import Counter

from .cohort import GROUP_TITLES, Cohort, get_group
from .document import Illustration, Section, build_table
from .measures import MEASURES, Measure
from .svg import render_flow_svg

# The stages between "found" and "counted" are disjoint, and remove cases in this order.
STAGE_TITLES = {
    "found": "Found",
    "failed": "Failed",
    "excluded": "Excluded by review",
    "seen": "Seen in training or validation",
    "derived": "Slab projections, such as MinIPs",
    "repeated": "Further images of a patient",
    "counted": "Counted",
    "corrected": "Counted, with a correction",
}
REMOVAL_STAGES = ("failed", "excluded", "seen", "derived", "repeated")
_CASE_COLUMNS: list[Measure | tuple[str, str]] = [
    ("case", "Case"),
    ("group", "Kind"),
    ("stage", "Stage"),
    MEASURES["dsc"],
    MEASURES["dsc_right"]._replace(name="Right DSC"),
    MEASURES["dsc_left"]._replace(name="Left DSC"),
    MEASURES["comparable_dsc"],
    MEASURES["hd95_mm"]._replace(name="HD95"),
    MEASURES["breath_mismatch_mm"],
    MEASURES["effective_diameter_mm"]._replace(name="Diameter", digits=0),
    ("body_cut", "Body cut"),
    MEASURES["lung_volume_ml"]._replace(digits=0),
    MEASURES["predicted_volume_ml"]._replace(name="Predicted", digits=0),
    MEASURES["confidence"],
    ("corrected", "Corrected"),
    ("remark", "Remark"),
]


def count_flow(cohort: Cohort) -> dict[str, dict[str, int]]:
    """Return, for each key of `STAGE_TITLES`, the number of cases in "all" and in each of the cohort's groups."""
    stages = {stage: getattr(cohort, stage) for stage in (*REMOVAL_STAGES, "counted")}
    stages = {"found": cohort.records, **stages, "corrected": [record for record in cohort.counted if record.corrected]}
    groups = cohort.groups
    flow = {}
    for stage, records in stages.items():
        counts = Counter(map(get_group, records))
        flow[stage] = {"all": len(records)} | {group: counts[group] for group in groups}
    return flow


def build_flow_section(cohort: Cohort) -> Section:
    """Return the flow of cases as a table and as a diagram."""
    flow = count_flow(cohort)
    groups = cohort.groups if len(cohort.groups) > 1 else []
    columns = [("stage", "Stage"), ("all", "Cases"), *((group, GROUP_TITLES[group]) for group in groups)]
    rows = [{"stage": STAGE_TITLES[stage], **counts} for stage, counts in flow.items()]

    def format_stage(stage: str) -> str:
        return f"{STAGE_TITLES[stage]}: {flow[stage]['all']}"

    counted_lines = [f"{GROUP_TITLES[group]}: {flow['counted'][group]}" for group in groups]
    diagram = render_flow_svg(
        [format_stage("found")],
        [format_stage(stage) for stage in REMOVAL_STAGES if stage != "derived" or cohort.derived],
        [format_stage("counted"), *counted_lines],
    )
    return Section(
        "Flow of cases",
        lines=[(STAGE_TITLES[stage], str(counts["all"])) for stage, counts in flow.items() if counts["all"]],
        tables=[build_table("flow", "", columns, rows)],
        illustrations=[Illustration("flow", "Flow of cases", "A patient counts once for each kind of image.", diagram)],
    )


def build_cases_section(cohort: Cohort) -> Section:
    """Return the table of all cases, each with the stage of the flow at which it ends."""
    remarks = cohort.get_remarks()
    stages = {record.case: stage for stage in (*REMOVAL_STAGES, "counted") for record in getattr(cohort, stage)}
    rows = [
        vars(record) | {"group": get_group(record), "stage": stages[record.case], "remark": remarks[record.case]}
        for record in cohort.records
    ]
    return Section("All cases", tables=[build_table("cases", "", _CASE_COLUMNS, rows)] if rows else [])
