"""MRML nodes to core values and back. Nothing here needs Qt."""
