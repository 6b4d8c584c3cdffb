"""The type of each computed column, and the steps that compute it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from joincount.planning.domains import Member, categories_of
from joincount.query.condition import ColumnId, Constant, Operand, Value
from joincount.query.formulas import COMPARISONS, Formula, Formulas
from joincount_udfs.model.datatypes import ZONES_APART, Family, Semantics
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.formulas import Detail, Step
from joincount_udfs.read.typed import kind_of

_KEEPING_CSV_TEXT = ("lower", "upper", "trim", "ltrim", "rtrim", "if")
_TAKING_INFINITY = (*COMPARISONS, "is null", "if")


class _Bound(NamedTuple):
    result: pa.DataType
    steps: list[Step]  # the casts of its arguments, and then its own
    csv_column: str | None  # if its text is as tidy as that CSV column's
    has_far_times: bool
    categories: bytes


class Binder:
    def __init__(
        self, formulas: Formulas, stored: Callable[[Operand], list[Member]], semantics: Semantics
    ) -> None:
        self.formulas, self.stored, self.semantics = formulas, stored, semantics
        self._bound: dict[ColumnId, _Bound] = {}

    def members(self, operand: Operand) -> list[Member]:
        if not operand.id.is_computed:
            return self.stored(operand)
        result, _, csv_column, has_far_times, categories = self._of(operand)
        kind = kind_of(result)._replace(has_far_times=has_far_times, categories=categories)
        kind = kind._replace(label="text") if kind.family == Family.TEXT else kind
        zones = kind.zone.split(ZONES_APART)
        return [
            Member(operand.id.label, kind._replace(zone=zone), operand.offset, csv_column) for zone in zones
        ]

    def type_of(self, value: Value) -> pa.DataType:
        """As it enters an expression."""
        from joincount.planning.typed_steps import literal, stored_type

        if isinstance(value, Constant):
            return literal(value).type
        if value.id.is_computed:
            return self._of(value).result
        return stored_type(self.stored(value), self.semantics)

    def steps(self, operands: Sequence[Operand], tests: Mapping[ColumnId, Detail]) -> tuple[Step, ...]:
        """`tests` say how each comparison compares."""
        steps: dict[str, Step] = {}
        for column in self.formulas.needed_by(operands):
            *casts, own = self._of(Operand(*column)).steps
            for step in (*casts, own._replace(detail=tests.get(column, own.detail))):
                steps.setdefault(step.name, step)
        return tuple(steps.values())

    def _of(self, operand: Operand) -> _Bound:
        if operand.id not in self._bound:
            for column, formula in self.formulas.needed_by([operand]).items():
                if column not in self._bound:
                    self._bound[column] = self._bind(column, formula)
        return self._bound[operand.id]

    def _bind(self, column: ColumnId, formula: Formula) -> _Bound:
        from joincount.planning.typed_steps import Known, steps_of  # a plain query loads none of this

        steps = steps_of(column, formula, Known(self.type_of, self.stored, self.semantics))
        result = steps[-1].result.types[0]
        members = [member for operand in formula.operands for member in self.members(operand)]
        texts = [member.csv_column for member in members if member.kind.family == Family.TEXT]
        is_tidy = (
            formula.function in _KEEPING_CSV_TEXT and result == pa.large_string() and texts and all(texts)
        )
        is_time = pa.types.is_date(result) or pa.types.is_timestamp(result)
        has_far_times = is_time and any(member.kind.has_far_times for member in members)
        if formula.function not in _TAKING_INFINITY and any(member.kind.has_far_times for member in members):
            self._refuse_typed_infinity(column, formula)
        categories = categories_of(members) if formula.function == "if" else b""
        return _Bound(result, steps, texts[0] if is_tidy else None, has_far_times, categories)

    def _refuse_typed_infinity(self, column: ColumnId, formula: Formula) -> None:
        """DuckDB's is the greatest value of its type, which a function would take for a real time."""
        for stored in self.formulas.stored_under(formula.operands):
            if any(one.kind.has_far_times and not one.csv_column for one in self.stored(Operand(*stored))):
                raise InputError(
                    f"{stored.label} holds infinity, of which {column.label} has no value; replace it with "
                    "null or a far date first"
                )
