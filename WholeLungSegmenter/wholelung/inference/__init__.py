"""Prediction from a radiograph alone. This package never imports `reference`."""
