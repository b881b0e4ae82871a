"""The U-Nets, their specification and their file format."""
