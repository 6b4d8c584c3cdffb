"""The original's inner loop, compiled by Numba with its two branches and without them."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from benchmarks.study.tables import Ints


def _empty_assembly(_context: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return context.get_dummy_value()

    return numba.void(), emit


# No instruction, but LLVM must reach it exactly when the source does. It therefore can neither turn an
# `if` around it into arithmetic nor vectorise a loop around it.
barrier = intrinsic(_empty_assembly)


def _branching(a1: Ints, b1: Ints, a2: Ints, b2: Ints) -> int:
    matches = 0
    for i in range(len(a1)):
        a, b = a1[i], b1[i]
        for j in range(len(a2)):
            if a == a2[j]:
                barrier()
                if b > b2[j]:
                    barrier()
                    matches += 1
    return matches


def _branch_free(a1: Ints, b1: Ints, a2: Ints, b2: Ints) -> int:
    matches = 0
    for i in range(len(a1)):
        a, b = a1[i], b1[i]
        for j in range(len(a2)):
            barrier()
            matches += (a == a2[j]) & (b > b2[j])
    return matches


SIGNATURE = "int64(int64[::1], int64[::1], int64[::1], int64[::1])"
branching = numba.njit(SIGNATURE)(_branching)
branch_free = numba.njit(SIGNATURE)(_branch_free)
