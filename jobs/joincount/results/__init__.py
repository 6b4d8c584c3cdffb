"""Answers as frames or files, and what a run tells besides: notes, stats and explain."""
