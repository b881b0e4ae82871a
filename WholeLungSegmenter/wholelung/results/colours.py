"""The colours of overlays, the report and Slicer's views, from Okabe and Ito's colour-blind-safe palette."""

LABEL_RGB = (86, 180, 233)
PREDICTION_RGB = (230, 159, 0)
AGREEMENT_RGB = (0, 158, 115)
MISSED_RGB = LABEL_RGB
EXTRA_RGB = (213, 94, 0)
HIDDEN_RGB = (204, 121, 167)
SCAN_RANGE_RGB = (240, 228, 66)
SCANNED_RANGE_RGB = AGREEMENT_RGB
# For the right and the left lung, where the two are separate segments.
LABEL_SIDES_RGB = (LABEL_RGB, (0, 114, 178))
PREDICTION_SIDES_RGB = (PREDICTION_RGB, EXTRA_RGB)
