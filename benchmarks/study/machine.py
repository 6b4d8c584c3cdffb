"""Describe the machine, without saying whose it is."""

import platform
import re
from pathlib import Path
from typing import Any

import psutil

from benchmarks.contenders import cores


def machine() -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": cores(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9),
    }
