"""The module panel: one file for each tab. Nothing here computes."""
