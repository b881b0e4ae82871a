"""The names in a results directory, which discovery and the mask reader must recognise too."""

TABLE_FILE = "results.csv"
REPORT_FILE = "report.html"
STATISTICS_FILE = "statistics.json"
FIGURES_DIRECTORY = "figures"
ARCHIVE_DIRECTORY = "previous"
# A case's subdirectory lies beside these, so it must have another name.
RESERVED_CASE_NAMES = (TABLE_FILE, REPORT_FILE, STATISTICS_FILE, FIGURES_DIRECTORY, ARCHIVE_DIRECTORY)

# In a case's subdirectory.
METADATA_FILE = "case.json"
DECISION_FILE = "review.json"
RADIOGRAPH_FILE = "radiograph.nrrd"
LABEL_FILE = "label.nrrd"
PREDICTION_FILE = "prediction.nrrd"
HIDDEN_FILE = "hidden.nrrd"
THICKNESS_FILE = "thickness.nrrd"
LUNGS_FILE = "lungs.nrrd"
OVERLAY_FILE = "overlay.png"
AUTOMATIC_DIRECTORY = "automatic"

# In FIGURES_DIRECTORY.
REPORT_MANIFEST_FILE = ".wholelung-report.json"
# In a training run's directory.
RUN_FILE = "run.json"
# A directory with one of these holds our own output, whose images are not inputs.
OUTPUT_MARKERS = frozenset({METADATA_FILE, REPORT_MANIFEST_FILE, RUN_FILE})
