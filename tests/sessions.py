"""Spark sessions, started on first use."""
