"""Export of a results directory's masks as DICOM SEG or NIfTI, on the grids of their inputs."""
