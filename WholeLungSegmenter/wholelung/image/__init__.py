"""Grids, volumes, radiographs and masks: the values that every other package works on."""
