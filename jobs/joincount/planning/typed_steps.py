"""One formula as steps: its arguments cast to the types that its function takes, and then the function."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount.planning.constants import read_constants
from joincount.planning.domains import Member
from joincount.query.condition import NULL, NULL_SAFE, ColumnId, Constant, Operand, Value
from joincount.query.formulas import COMPARISONS, Formula, spelled
from joincount_udfs.encode.expressions.casts import CASTS
from joincount_udfs.encode.expressions.coercion import (
    TEXT,
    WrongTypesError,
    common_type,
    family_of,
    scale_of,
    standard_type,
    timestamp_type,
)
from joincount_udfs.encode.expressions.evaluation import Evaluated
from joincount_udfs.encode.expressions.functions import FUNCTIONS
from joincount_udfs.encode.expressions.signatures import Signature, Typing
from joincount_udfs.model.datatypes import DECIMAL_DIGITS, TIMES, Family, Semantics
from joincount_udfs.model.errors import InputError, NoValueError, quoted
from joincount_udfs.model.formulas import Step

_AS_THEY_COME = (*COMPARISONS, NULL_SAFE, "is null")


class Known(NamedTuple):
    """Of a formula's arguments."""

    type_of: Callable[[Value], pa.DataType]
    stored: Callable[[Operand], list[Member]]
    semantics: Semantics


def stored_type(members: list[Member], semantics: Semantics) -> pa.DataType:
    try:
        types = [standard_type(member.kind, semantics) for member in members]
        return reduce(lambda first, second: common_type(first, second, semantics), types, pa.null())
    except WrongTypesError:
        kinds = " and ".join(dict.fromkeys(member.kind.label for member in members))
        raise InputError(
            f"{members[0].name} is {kinds}, which no expression takes; convert it first"
        ) from None


def literal(constant: Constant, meets_decimal: bool = False) -> pa.Array:
    """With the type that Spark SQL gives it."""
    if constant == NULL:
        return pa.nulls(1)
    if constant.form == "uuid":
        return pa.array([constant.text.strip().lower()], TEXT)
    if constant.form != "decimal":
        return read_constants([constant])[0].column(0).chunk(0)
    number = Decimal(constant.text)
    is_integer = "." not in constant.text and (constant.folded_from or not meets_decimal)
    if is_integer and -(2**63) <= number < 2**63:
        return pa.array([int(number)], pa.int32() if -(2**31) <= number < 2**31 else pa.int64())
    scale = max(-int(number.as_tuple().exponent), 0)
    if (precision := max(len(number.as_tuple().digits), scale)) > DECIMAL_DIGITS:
        raise InputError(f"{quoted(constant.text)} has more than 38 digits, too many for an expression")
    return pa.array([number], pa.decimal128(precision, scale))


def steps_of(column: ColumnId, formula: Formula, known: Known) -> list[Step]:
    def step(arguments: list[str | pa.Table], result: pa.DataType) -> Step:
        function, _, detail, is_try = formula
        schema = pa.schema([("", result)])
        return Step(
            column.name, function, tuple(arguments), schema, column.label, detail, known.semantics, is_try
        )

    if formula.function in _AS_THEY_COME and formula.operands:
        return [step([operand.column for operand in formula.operands], pa.bool_())]
    caster = _Caster(column, formula, known)
    signature = caster.signature()
    try:
        arguments = caster.arguments(signature)
    except NoValueError:
        if getattr(signature.result, "unit", None) != "ns" or formula.function != "if":
            raise
        in_microseconds = pa.timestamp("us", signature.result.tz)  # they hold 9999-12-31
        signature = Signature([pa.bool_(), in_microseconds, in_microseconds], in_microseconds)
        caster = _Caster(column, formula, known)
        arguments = caster.arguments(signature)
    return [*caster.steps, step(arguments, signature.result)]


class _Caster:
    def __init__(self, column: ColumnId, formula: Formula, known: Known) -> None:
        self.label, self.formula, self.known = column.label, formula, known
        self.steps: list[Step] = []
        self.types = [known.type_of(argument) for argument in formula.arguments]
        meets_decimal = formula.function != "if" and any(map(pa.types.is_decimal, self.types))
        self.cells = {
            one: literal(one, meets_decimal) for one in formula.arguments if isinstance(one, Constant)
        }

    def signature(self) -> Signature:
        function, formula = FUNCTIONS[self.formula.function], self.formula
        types = [self._as_meant(place) for place in range(len(self.types))]
        if function.is_strict and formula.function != "cast" and pa.null() in types:
            return Signature(self.types, pa.null())
        try:
            signature = function.signature(Typing(types, formula.detail, self.known.semantics))
            if formula.function == "cast" and not _can_cast(types[0], signature.result):
                raise WrongTypesError(f"a type that can become {formula.detail}")
            if not all(map(_can_cast, self.types, signature.arguments)):
                raise WrongTypesError("other types")
        except WrongTypesError as wanted:
            raise self._wrong_types(str(wanted)) from None
        return signature

    def _as_meant(self, place: int) -> pa.DataType:
        """Where two values get one type, quoted text takes the other's, and a constant time its zone."""
        argument = self.formula.arguments[place]
        if not isinstance(argument, Constant):
            return self.types[place]
        own, is_paired = self.cells[argument].type, self.formula.function in ("if", "-", "elapsed")
        if not is_paired or place < len(self.types) - 2:
            return own
        other = self.types[-2 if place == len(self.types) - 1 else -1]  # the pair is the last two arguments
        if other == pa.null() and own == TEXT and re.match(r"\d{4}-\d\d-\d\d", argument.text):
            return timestamp_type(6)  # beside a column that has no value yet
        if pa.types.is_timestamp(other) and (own == TEXT or getattr(own, "tz", None)):
            return timestamp_type(max(scale_of(other), 6), other.tz or getattr(own, "tz", None))
        takes_text = family_of(other) in TIMES or (self.formula.function == "if" and other != pa.null())
        return other if own == TEXT and takes_text else own

    def arguments(self, signature: Signature) -> list[str | pa.Table]:
        return list(map(self._argument, self.formula.arguments, self.types, signature.arguments))

    def _argument(self, value: Value, own: pa.DataType, wanted: pa.DataType) -> str | pa.Table:
        if isinstance(value, Constant):
            cast = self._step("cast", "cell", wanted)
            found = Evaluated(1, {"cell": self.cells[value]}, [cast])
            if found.has_failures and self.formula.function != "cast":
                raise NoValueError(
                    f"{self.label} needs {spelled(value)} as {wanted}, which it is not{_hint(wanted)}"
                )
            found.require_values([cast.name], np.ones(1, bool))
            return pa.table([found.columns[cast.name]], names=["constant"])
        name = value.column
        if not value.id.is_computed:  # each shard may have a type of its own
            is_uuid = any(member.kind.family == Family.UUID for member in self.known.stored(value))
            self.steps.append(self._step("uuid text" if is_uuid else "cast", name, own))
            name = self.steps[-1].name
        if wanted != own:
            self.steps.append(self._step("cast", name, wanted))
            name = self.steps[-1].name
        return name

    def _step(self, function: str, name: str, result: pa.DataType) -> Step:
        schema = pa.schema([("", result)])
        return Step(
            f"  {name} as {result}", function, (name,), schema, self.label, None, self.known.semantics
        )

    def _wrong_types(self, wanted: str) -> InputError:
        names = {TEXT: "text"}
        given = " and ".join(
            f"{spelled(argument)} ({names.get(kind, kind)})"
            for argument, kind in zip(self.formula.arguments, self.types, strict=True)
        )
        stored = [operand for operand in self.formula.operands if not operand.id.is_computed]
        is_csv = any(member.csv_column for operand in stored for member in self.known.stored(operand))
        hint = ". --type COLUMN=TYPE says how a CSV column is read" if is_csv else ""
        return InputError(f"{self.label} is given {given}, and takes {wanted}{hint}")


def _hint(wanted: pa.DataType) -> str:
    if family_of(wanted) not in TIMES:
        return "; if the column holds codes, cast it to string, or for CSV give --type COLUMN=text"
    return "; write a date like '9999-12-31', and a length of time like interval '1 hour'"


def _can_cast(source: pa.DataType, target: pa.DataType) -> bool:
    return source in (target, pa.null()) or (family_of(source), family_of(target)) in CASTS
