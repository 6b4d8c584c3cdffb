"""The inner loops: plain Python that Cython compiles, by way of hatch_build.py.

A loop sees arrays only, and releases the GIL. Its caller allocates what it fills. Cython checks the type of
each array and the loop asserts their lengths, but nothing checks an index, so a docstring's "below" or
"ascending" is the caller's promise. The tests also run on a build that does check them.
"""

import zlib
from pathlib import Path

from joincount_udfs.model.errors import EngineError


def _require_built(folder: Path) -> None:
    """A binary holds the checksum of its source, since one that is out of date could corrupt memory."""
    for source in folder.glob("[!_]*.py"):
        binary, stamp = source.with_suffix(".abi3.so"), b"built from %d." % zlib.crc32(source.read_bytes())
        if not (binary.exists() and stamp in binary.read_bytes()):
            raise EngineError(
                f"{source} has changed or was never compiled; run `make run` or `pip install .`"
            )


for _folder in __path__:  # there is none on Spark's executors, to which the driver sends its own binaries
    _require_built(Path(_folder))
