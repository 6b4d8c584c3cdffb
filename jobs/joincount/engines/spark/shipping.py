"""The worker package travels inside each UDF, so executors need nothing installed and the session
is left as it was. That also holds where `addArtifact` and `addPyFile` are forbidden."""

from __future__ import annotations  # the closures must not look names up on the executor

import marshal
import pickle
import platform
import re
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import joincount_udfs

_BINARY = ".abi3.so"
_DRIVERS_OWN = "loops/strings.py"  # Spark warns of a stage over 1,000 KiB, and one may have two UDFs


@cache
def _files() -> bytes:
    """By their paths in the package. A compiled module travels as its binary."""
    root = Path(joincount_udfs.__file__).parent
    binaries = {
        path.with_name(path.name.replace(_BINARY, ".py")): path for path in root.glob(f"*/*{_BINARY}")
    }
    paths = sorted(
        binaries.get(source, source) for source in root.rglob("*.py") if source != root / _DRIVERS_OWN
    )
    return zlib.compress(
        marshal.dumps([(str(path.relative_to(root)), path.read_bytes()) for path in paths], 2)
    )


def shipped(function: Callable[..., Any], *arguments: Any, is_generator: bool = True) -> Any:
    """`function(rows, *arguments)` as a closure, which Spark pickles by value with no module to import."""
    package, sources, call = joincount_udfs.__name__, _files(), pickle.dumps((function, arguments))

    def own_platform() -> str:
        return " ".join(filter(None, (sys.platform, platform.machine(), platform.libc_ver()[0])))

    suffix, drivers_platform = _BINARY, own_platform()

    def as_public(kind: str, message: str) -> Exception:
        """Only the traceback's text reaches the driver, or the user of a lazy answer."""
        return type(kind, (RuntimeError,), {"__module__": "joincount"})(message)  # type: ignore[no-any-return]

    def load() -> Any:
        import ctypes
        from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder

        # From the C library, since a Python that was built for any Linux lacks os.memfd_create.
        memfd_create = getattr(ctypes.CDLL(None), "memfd_create", None)

        class Finder:
            def __init__(self) -> None:
                self.sources, self.files = sources, dict(marshal.loads(zlib.decompress(sources)))

            def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
                top, *below = name.split(".")
                for ending in ("/__init__.py", ".py", suffix) if top == package else ():
                    if (file := ("/".join(below) + ending).lstrip("/")) not in self.files:
                        continue
                    if ending == suffix:
                        can_load = own_platform() == drivers_platform and memfd_create
                        path = self.saved(file) if can_load else self.installed(file)
                        return ModuleSpec(name, ExtensionFileLoader(name, path), origin=path)
                    return ModuleSpec(name, self, origin=file, is_package="/" in ending)  # type: ignore[arg-type]
                return None

            def saved(self, file: str) -> str:
                """In memory, and for good: the path must never come to stand for another library."""
                number = memfd_create(package.encode(), 1)  # type: ignore[misc]  # 1 closes it on exec
                with open(number, "wb", closefd=False) as copy:
                    copy.write(self.files[file])
                return f"/proc/self/fd/{number}"

            def installed(self, file: str) -> str:
                """The same source, as it was compiled for this machine."""
                found, stamp = (
                    PathFinder.find_spec(package),
                    re.findall(rb"built from \d+\.", self.files[file])[0],
                )
                binary = Path(found.origin).parent / file if found and found.origin else None
                if binary and binary.is_file() and stamp in binary.read_bytes():
                    return str(binary)
                raise as_public(
                    "EngineError",
                    f"the executors ({own_platform()}) cannot load the driver's code ({drivers_platform}); "
                    "install the same joincount on them",
                )

            def create_module(self, _: object) -> None:
                pass

            def exec_module(self, module: Any) -> None:
                exec(compile(self.files[module.__spec__.origin], module.__name__, "exec"), vars(module))

        # A reused worker may hold another version.
        if getattr(getattr(sys.modules.get(package), "__loader__", None), "sources", None) != sources:
            for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                del sys.modules[name]
            sys.meta_path.insert(0, Finder())
        return pickle.loads(call)

    def marked(error: Exception) -> Exception:
        status = getattr(error, "exit_status", None)
        return as_public("InputError" if status == 2 else "EngineError", str(error)) if status else error

    def generator(rows):  # type: ignore[no-untyped-def]  # Spark chooses a UDF's form by its hints
        loaded, its_arguments = load()
        try:
            yield from loaded(rows, *its_arguments)
        except Exception as error:
            raise marked(error) from None

    def plain(rows):  # type: ignore[no-untyped-def]
        loaded, its_arguments = load()
        try:
            return loaded(rows, *its_arguments)
        except Exception as error:
            raise marked(error) from None

    return generator if is_generator else plain
