"""Compiles udfs/joincount_udfs/loops beside its sources, for Python's stable ABI. Every build runs this.

python hatch_build.py            compile the loops that have changed
python hatch_build.py FOLDER     copy the workers' package there, with loops that check every index
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = Path(__file__).parent / "udfs" / "joincount_udfs"
DIRECTIVES = "language_level=3,wraparound=False,initializedcheck=False,cdivision=True,binding=False"
# No -march, so that the binary runs on any executor; and no fused multiply-add, which rounds otherwise.
FLAGS = "-shared -fPIC -O3 -fwrapv -ffp-contract=off -fvisibility=hidden -DPy_LIMITED_API=0x030B0000 -w"
# The binaries travel with Spark's tasks, so Cython's own code is kept small.
FLAGS += " -fno-asynchronous-unwind-tables -DCYTHON_CLINE_IN_TRACEBACK=0 --param=max-inline-insns-auto=0"
LINKING = "-undefined dynamic_lookup" if sys.platform == "darwin" else "-s"


class LoopsHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build(PACKAGE)
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        build_data.update(pure_python=False, tag=f"cp311-abi3-{platform}")


def build(package: Path, checks_bounds: bool = False) -> None:
    stale = [source for source in package.glob("loops/[!_]*.py") if not _is_built(source)]
    compiler = _compiler() if stale else []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda source: _compile(source, compiler, checks_bounds), stale))


def _stamp(source: Path) -> str:
    """As loops/__init__.py looks for it."""
    return f"built from {zlib.crc32(source.read_bytes())}."


def _is_built(source: Path) -> bool:
    binary = source.with_suffix(".abi3.so")
    return binary.exists() and _stamp(source).encode() in binary.read_bytes()


def _compiler() -> list[str]:
    compiler, headers = shlex.split(os.environ.get("CC") or "cc"), sysconfig.get_path("include")
    if not shutil.which(compiler[0]):
        sys.exit(
            f"joincount needs a C compiler ({compiler[0]}): apt or dnf install gcc; xcode-select --install"
        )
    if not Path(headers, "Python.h").exists():
        sys.exit("joincount needs Python's headers: apt install python3-dev, or dnf install python3-devel")
    return [
        *compiler,
        f"-I{headers}",
        *FLAGS.split(),
        *LINKING.split(),
        *shlex.split(os.environ.get("CFLAGS", "")),
    ]


def _compile(source: Path, compiler: list[str], checks_bounds: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        code, binary = Path(folder, "loops.c"), Path(folder, "loops.so")
        directives = f"{DIRECTIVES},boundscheck={checks_bounds}"
        subprocess.run([sys.executable, "-m", "cython", "-X", directives, source, "-o", code], check=True)
        with code.open("a") as file:
            file.write(f'__attribute__((used)) static const char stamp[] = "{_stamp(source)}";\n')
        subprocess.run([*compiler, code, "-o", binary], check=True)
        source.with_suffix(".abi3.so").unlink(missing_ok=True)  # a running program may have it mapped
        shutil.move(binary, source.with_suffix(".abi3.so"))


if __name__ == "__main__":
    if sys.argv[1:]:
        ignored = shutil.ignore_patterns("*.so", "__pycache__")
        copy = shutil.copytree(PACKAGE, Path(sys.argv[1], PACKAGE.name), ignore=ignored, dirs_exist_ok=True)
        build(Path(copy), checks_bounds=True)
    else:
        build(PACKAGE)
