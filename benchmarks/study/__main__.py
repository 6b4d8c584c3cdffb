"""Measure the studies, store the results, and rewrite the tables and plots of their pages."""

import argparse
import json
import shutil
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from benchmarks.page import Page
from benchmarks.study.machine import machine

REPOSITORY = Path(__file__).resolve().parents[2]
PAGES = {
    "resources": "study-resources.md",
    "distinct": "study-distinct.md",
    "slots": "study-distinct.md",
    "approaches": "study-approaches.md",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.study", description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"{', '.join(PAGES)} (default: all)")
    parser.add_argument(
        "--scale", type=float, default=1, help="multiply row counts; unless 1, write to a temporary folder"
    )
    parser.add_argument("--render-only", action="store_true", help="use the stored results; measure nothing")
    arguments = parser.parse_args()
    if unknown := [study for study in arguments.studies if study not in PAGES]:
        parser.error(f"there is no study {unknown[0]!r}; choose from {', '.join(PAGES)}")
    # Always in this order: the JVM of "distinct" outlives its session, and "resources" would count it.
    studies = [study for study in PAGES if study in arguments.studies or not arguments.studies]
    if not 0.001 <= arguments.scale <= 10:
        parser.error("--scale must be between 0.001 and 10")
    if arguments.render_only and arguments.scale != 1:
        parser.error("--render-only draws the stored full-size results; leave out --scale")
    if arguments.render_only and (missing := [s for s in studies if not results(REPOSITORY, s).exists()]):
        parser.error(f"no stored results for {', '.join(missing)}; run without --render-only first")

    root = REPOSITORY if arguments.scale == 1 else copy_of_pages()
    for study in studies:
        started = time.perf_counter()
        if not arguments.render_only:
            measure(root, study, arguments.scale)
        render(root, study)
        print(f"{study}: {root / 'docs' / PAGES[study]} ({time.perf_counter() - started:.0f} s)", flush=True)


def copy_of_pages() -> Path:
    root = Path(tempfile.mkdtemp(prefix="joincount-study-"))
    (root / "docs").mkdir()
    for name in PAGES.values():
        shutil.copy(REPOSITORY / "docs" / name, root / "docs")
    return root


def results(root: Path, study: str) -> Path:
    return root / "benchmarks" / "results" / f"study-{study}.json"


def measure(root: Path, study: str, scale: float) -> None:
    print(f"{study}: measuring", file=sys.stderr)
    result = {"machine": machine(), **import_module(f"benchmarks.study.{study}").measure(scale)}
    results(root, study).parent.mkdir(parents=True, exist_ok=True)
    results(root, study).write_text(json.dumps(result) + "\n")


def render(root: Path, study: str) -> None:
    result = json.loads(results(root, study).read_text())
    page = Page(root / "docs" / PAGES[study])
    import_module(f"benchmarks.study.{study}_report").render(result, page)
    hardware = "{cpu}, {cores} cores, {memory_gb} GB".format(**result["machine"])
    page.fill(f"{study}-source", f"Measured by `python -m benchmarks.study {study}` on {hardware}.")


if __name__ == "__main__":
    main()
