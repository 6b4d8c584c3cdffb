"""Measurements of joincount. `python -m benchmarks.speed --help` lists the speed suites."""
