"""The three analyses that the original task asks for. Run `python -m benchmarks.study --help`.

Each study is a module with `measure(scale)` and a `*_report` module that turns the result into a page.
"""
