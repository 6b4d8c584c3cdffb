"""One level of a Column's tree. No public call gives it, so this file looks inside PySpark."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pyspark
from pyspark.sql import Column

from joincount_udfs.model.errors import EngineError


class Dissected(NamedTuple):
    function: str  # in lower case; empty if it is no call, as for a cast or a name
    columns: list[Column]
    sql: str = ""  # if it is from F.expr
    is_distinct: bool = False
    is_aliased: bool = False


def parts_of(column: Column) -> Dissected:
    """An alias is looked through."""
    inside = vars(column)  # any other attribute would be taken for a struct's field
    try:
        if "_expr" in inside:
            return _on_connect(inside["_expr"], type(column))
        java = inside["_jc"]
        return _of_expression(java.expr()) if pyspark.__version__.startswith("3.") else _of_node(java.node())
    except Exception as error:
        raise EngineError(f"this PySpark does not show what a Column holds ({error!r}); pass SQL") from error


def _on_connect(expression: Any, make: Any) -> Dissected:
    from pyspark.sql.connect.expressions import Expression

    def expressions_in(value: object) -> Iterator[object]:
        if isinstance(value, Expression):
            yield value
        elif isinstance(value, list | tuple):
            for item in value:
                yield from expressions_in(item)

    kind, fields = type(expression).__name__, vars(expression)
    inner = list(expressions_in(list(fields.values())))
    if kind == "ColumnAlias":
        return _on_connect(inner[0], make)._replace(is_aliased=True)
    if kind == "UnresolvedFunction":
        return Dissected(fields["_name"].lower(), list(map(make, inner)), is_distinct=fields["_is_distinct"])
    return Dissected("", list(map(make, inner)), fields["_expr"] if kind == "SQLExpression" else "")


def _of_node(node: Any) -> Dissected:
    """A classic session of Spark 4."""
    kind = node.getClass().getSimpleName()
    if kind == "Alias":
        return _of_node(node.child())._replace(is_aliased=True)
    children = _listed(node.children())
    if kind == "UnresolvedFunction":
        return Dissected(
            node.functionName().lower(), list(map(_column, children)), is_distinct=node.isDistinct()
        )
    columns = [
        _column(child) for child in children if "origin" in dir(child)
    ]  # a window's frame is no Column
    return Dissected("", columns, node.expression() if kind == "SqlExpression" else "")


def _of_expression(expression: Any) -> Dissected:
    """A classic session of Spark 3.5, whose Columns hold Catalyst's own expressions."""
    kind, methods = expression.getClass().getSimpleName(), dir(expression)
    if kind == "Alias":
        return _of_expression(expression.child())._replace(is_aliased=True)
    if kind == "AggregateExpression":
        return _of_expression(expression.aggregateFunction())._replace(is_distinct=expression.isDistinct())
    columns = list(map(_column, _listed(expression.children())))
    if kind == "UnresolvedFunction":
        return Dissected(expression.nameParts().last().lower(), columns, is_distinct=expression.isDistinct())
    if not columns or kind in ("Cast", "CaseWhen", "WindowExpression"):
        return Dissected("", columns)
    return Dissected(
        (expression.sqlOperator() if "sqlOperator" in methods else expression.prettyName()).lower(), columns
    )


def _listed(sequence: Any) -> list[Any]:
    return [sequence.apply(place) for place in range(sequence.size())]


def _column(java: Any) -> Column:
    return Column(pyspark.SparkContext._jvm.org.apache.spark.sql.Column(java))  # type: ignore[union-attr]
