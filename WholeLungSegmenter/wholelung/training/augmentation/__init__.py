"""Random changes to anatomy, geometry and appearance, for a whole batch at once."""
