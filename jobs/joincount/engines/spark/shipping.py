"""The worker package travels inside each UDF, so executors need nothing installed and the session
is left as it was. That also holds where `addArtifact` and `addPyFile` are forbidden."""

from __future__ import annotations  # the closures must not look names up on the executor

import marshal
import pickle
import zlib
from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

PACKAGE = "joincount_udfs"


@cache
def _sources() -> bytes:
    def walk(folder: Any, package: str) -> dict[str, tuple[bool, str]]:
        found: dict[str, tuple[bool, str]] = {}
        for entry in folder.iterdir():
            if entry.is_dir():
                found |= walk(entry, f"{package}.{entry.name}")
            elif entry.name.endswith(".py"):
                is_package = entry.name == "__init__.py"
                found[package if is_package else f"{package}.{entry.name[:-3]}"] = (
                    is_package,
                    entry.read_text("utf-8"),
                )
        return found

    return zlib.compress(marshal.dumps(sorted(walk(resources.files(PACKAGE), PACKAGE).items()), 2))


def shipped(function: Callable[..., Any], *arguments: Any, is_generator: bool = True) -> Any:
    """`function(rows, *arguments)` as a closure, which Spark pickles by value with no module to import."""
    package, sources, call = PACKAGE, _sources(), pickle.dumps((function, arguments))

    def load() -> Any:
        import sys
        from importlib.machinery import ModuleSpec

        class Finder:
            def __init__(self) -> None:
                self.sources, self.modules = sources, dict(marshal.loads(zlib.decompress(sources)))

            def find_spec(self, name: str, *_: object) -> Any:
                if name not in self.modules:
                    return None
                return ModuleSpec(name, self, is_package=self.modules[name][0])  # type: ignore[arg-type]

            def create_module(self, _: object) -> None:
                pass

            def exec_module(self, module: Any) -> None:
                exec(compile(self.modules[module.__name__][1], module.__name__, "exec"), vars(module))

        # A reused worker may hold another version.
        if getattr(getattr(sys.modules.get(package), "__loader__", None), "sources", None) != sources:
            for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                del sys.modules[name]
            sys.meta_path.insert(0, Finder())
        return pickle.loads(call)

    def marked(error: Exception) -> Exception:
        status = getattr(error, "exit_status", None)
        return RuntimeError(f"<joincount {status}>{error}</joincount>") if status else error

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
