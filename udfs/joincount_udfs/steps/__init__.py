"""Scan, reduce and finish: all that an engine calls."""
