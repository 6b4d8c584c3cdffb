"""The constants of a query as typed cells. They are read by the rules for a cell of CSV."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pyarrow as pa

from joincount.planning.csv.types import choose_reading, kind_of_reading
from joincount.planning.domains import Member, class_of, is_instant
from joincount.query.condition import Constant
from joincount_udfs.encode.text import UUID_PATTERN
from joincount_udfs.encode.values import places_of
from joincount_udfs.model.arrays import INT64_MAX, to_arrow
from joincount_udfs.model.datatypes import (
    TIME_UNITS,
    CsvOptions,
    Family,
    Kind,
)
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv import cells
from joincount_udfs.read.text import tidied
from joincount_udfs.read.typed import kind_of

_EXAMPLES = {Family.DATE: "'2024-01-31'", Family.TIMESTAMP: "'2024-01-31 09:30'", Family.BOOLEAN: "true"}
_EXAMPLES[Family.TIME_OF_DAY] = "'09:30:00'"
_TIME_OF_DAY = r"(?<=\d)(?:T\d.*|,? +(?:at )?\d\d?(?::.*| ?[AaPp][Mm].*))$"
_FORMS_OF_TEXT = {
    "number": "decimal",
    "time": "timestamp",
    "boolean": "boolean",
    "time of day": "time of day",
}


def read_constants(constants: Sequence[Constant], column: Member | None = None) -> tuple[pa.Table, Kind]:
    """Those of one form, as a table of one column. As in SQL, quoted text takes the type of what it meets."""
    form, texts = constants[0].form.removesuffix("_ntz"), [constant.text for constant in constants]
    if form == "text" and column:
        column_class = class_of(column.kind)
        form = _FORMS_OF_TEXT.get(column_class, form)
    cell, kind = pa.array(texts, pa.large_string()), Kind(Family.TEXT, 0, "text")
    if form == "uuid":
        cell, kind = pa.concat_arrays(list(map(_uuid_cell, texts))), Kind(Family.UUID, 0, "uuid")
    elif form == "interval":
        cell = _duration_cell(constants[0])
        kind = kind_of(cell.type)._replace(label="interval")
    elif form == "text":
        cell = tidied(cell) if column and column.csv_column else cell
    else:
        if form == "decimal" and all(text.lstrip("-").isdigit() for text in texts):
            form = "integer"
        met = f", compared with {column.name}," if column else ""
        described = quoted(texts[0]) if len(texts) == 1 else f"one of {quoted(', '.join(texts))}"
        cell, kind = _typed_cell(cell, Family(form), described + met)
        if (
            constants[0].form == "text"
            and column
            and column.kind.family == Family.DATE
            and not is_instant(column)
        ):
            days = pa.array([re.sub(_TIME_OF_DAY, "", text) for text in texts], pa.large_string())
            cell, kind = _typed_cell(days, Family.DATE, described + met)
    return pa.table([cell], names=["constant"]), kind


def _duration_cell(interval: Constant) -> pa.Array:
    assert interval.offset
    places = -(-places_of(interval.offset.amount) // 3) * 3
    ticks = int(Fraction(interval.offset.amount) * 10**places)
    if interval.offset.months or places not in TIME_UNITS or abs(ticks) > INT64_MAX:
        raise InputError(
            f"the interval {quoted(interval.text)} has no fixed length that can be held; add it to one time "
            "and compare with the other, as in t2.ts <= t1.ts + interval 1 month"
        )
    return to_arrow(np.array([ticks]), None, pa.duration(TIME_UNITS[places]))


def _uuid_cell(text: str) -> pa.Array:
    parts = re.match(UUID_PATTERN, text.strip())
    if not parts:
        raise InputError(f"{quoted(text)} is not a valid UUID, which has 32 hexadecimal digits")
    return pa.array([bytes.fromhex("".join(parts.groups()))], pa.large_binary())


def _typed_cell(cell: pa.Array, form: Family, description: str) -> tuple[pa.Array, Kind]:
    census = Census()
    while True:
        reading, value = choose_reading(census, form), None
        with suppress(cells.MisfitError):  # the census then calls for another reading
            value = cells.convert(cell, reading, CsvOptions(), b",", census)
        if choose_reading(census, form) == reading:
            if value is None or value.null_count:
                raise InputError(
                    f"{description} is not a valid {form}; write it like {_EXAMPLES.get(form, 5.5)}"
                )
            return value, kind_of_reading(reading)
