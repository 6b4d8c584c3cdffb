"""Fit linear cost models."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def fit(terms: ArrayLike, seconds: ArrayLike) -> Floats:
    """The non-negative constants for which `terms @ constants` has the least squared relative error.

    The optimum is the plain least-squares fit on some subset of the terms. There are few, so try them all.
    """
    relative = np.asarray(terms, float) / np.asarray(seconds, float)[:, None]
    norms = np.linalg.norm(relative, axis=0).clip(min=1e-300)  # terms differ by many orders of magnitude
    candidates = []
    for used in product([0, 1], repeat=len(norms)):
        solution = np.linalg.lstsq(relative / norms * used, np.ones(len(relative)))[0]
        candidates.append((solution * used * relative.any(axis=0)).clip(min=0) / norms)
    return np.asarray(min(candidates, key=lambda constants: np.square(relative @ constants - 1).sum()))


def errors(predicted: ArrayLike, measured: ArrayLike) -> list[str]:
    """The median and the worst relative error, as text."""
    relative = np.abs((np.asarray(predicted) / np.asarray(measured)) - 1)
    return [f"{np.median(relative):.0%}", f"{relative.max():.0%}"]
