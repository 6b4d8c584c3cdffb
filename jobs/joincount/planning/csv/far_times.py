"""Infinity in a CSV column of times can be compared. It is no real time, so it cannot be shown."""

from collections.abc import Mapping

from joincount.query.condition import ColumnId
from joincount.query.formulas import COMPARISONS
from joincount.query.query import Query
from joincount_udfs.model.datatypes import Reading
from joincount_udfs.model.errors import InputError


def refuse_shown_far_times(query: Query, readings: Mapping[ColumnId, Reading]) -> None:
    far = {column for column, reading in readings.items() if reading.has_far_times}
    if not far:
        return
    shown = [*query.by, *(operand for operand in query.arguments if operand.id in query.quantities)]
    shown += query.shown_keys
    needed = {operand.id for operand in shown}
    needed |= {one.id for formula in query.formulas.needed_by(shown).values() for one in formula.operands}
    # In nanoseconds they are held on spare days, of which only comparisons know.
    computed = {
        operand.id
        for formula in query.formulas.needed_by(query.operands).values()
        if not (formula.restriction or formula.function in (*COMPARISONS, "is null"))
        for operand in formula.operands
        if operand.id in far and readings[operand.id].scale == 9
    }
    if refused := far & (needed | computed):
        column = min(refused)
        values = (
            "infinity, or nanoseconds beside the year 1 or 9999"
            if readings[column].scale == 9
            else "infinity"
        )
        use = "shown or measured" if column in needed else "used in an expression"
        raise InputError(
            f"{column.label} holds {values}, which can be compared but not {use}; replace it with a real "
            "time in the file, or, if such rows should have no value here, name it with --null"
        )
