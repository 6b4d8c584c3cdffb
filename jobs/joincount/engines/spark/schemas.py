"""Arrow's column types as the nearest that Spark has."""

import inspect

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from joincount_udfs.model.errors import InputError, quoted

_SIGNED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
}


def _arrow_type(kind: types.DataType) -> pa.DataType:
    needs_zone = "timezone" in inspect.signature(to_arrow_type).parameters  # older versions assume UTC
    return to_arrow_type(kind, timezone="UTC") if needs_zone else to_arrow_type(kind)


def arrow_schema(schema: types.StructType) -> pa.Schema:
    return pa.schema([(field.name, _arrow_type(field.dataType)) for field in schema])


def require_arrow_type(field: types.StructField) -> None:
    try:
        _arrow_type(field.dataType)
    except PySparkException:
        message = f"t1's column {quoted(field.name)} is {field.dataType.simpleString()}"
        raise InputError(f"{message}, which Spark cannot pass to Python; drop or cast it") from None


def for_spark(schema: pa.Schema) -> tuple[pa.Schema, list[types.StructField]]:
    """The schema in types that Spark takes, and its fields in Spark's terms."""
    fields, spark_fields = [], []
    for field in schema:
        try:
            kind = from_arrow_type(_SIGNED.get(field.type, field.type), prefer_timestamp_ntz=True)
            if pa.types.is_decimal(field.type) and field.type.precision > 38:
                kind = types.StringType()
            fields.append(field.with_type(_arrow_type(kind)))
        except PySparkException:
            message = f"Spark has no type for the column {quoted(field.name)} ({field.type})"
            raise InputError(f"{message}; drop or cast it, or use another engine") from None
        spark_fields.append(types.StructField(field.name, kind, field.nullable))
    return pa.schema(fields), spark_fields
