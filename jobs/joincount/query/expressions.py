"""From sqlglot's tree of an expression to a constant, a stored column or a computed one."""

import re
from datetime import UTC, datetime

from sqlglot import exp

from joincount.query import calls, constants
from joincount.query.algebra import Algebra
from joincount.query.condition import FALSE, NULL, TRUE, Constant, Value
from joincount.query.formulas import spelled
from joincount.query.intervals import IntervalError, read_interval
from joincount.query.scope import Scope
from joincount.query.syntax import Node, RefusalError
from joincount_udfs.encode.expressions.strings import like_pattern

_NUMBER = r"(?:\d{1,200}\.?\d{0,200}|\.\d{1,200})([eE][+-]?\d{1,3})?"
_ARITHMETIC = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.IntDiv: "div", exp.Mod: "%"}
_COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_TRIMS = {"": "trim", "BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}
_TYPES = {
    name: name for name in ("tinyint", "smallint", "int", "bigint", "float", "double", "boolean", "date")
}
_TYPES |= dict.fromkeys(("text", "varchar"), "string") | dict.fromkeys(
    ("binary", "varbinary", "blob"), "binary"
)
_TYPES |= dict.fromkeys(("timestamp", "timestamptz", "timestampltz"), "timestamp")
_TYPES |= dict.fromkeys(("timestampntz", "datetime"), "timestamp_ntz")
_OVERLAP = "write an overlap as t1.start < t2.end and t2.start < t1.end"


def conjuncts(node: Node, connector: type[Node] = exp.And) -> list[Node]:
    """Without recursion, since there may be a thousand."""
    found, pending = [], [node]
    while pending:
        part = pending.pop().unnest()
        if isinstance(part, connector):
            pending += [part.expression, part.this]
        else:
            found.append(part)
    return found


class ExpressionReader:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.algebra = scope, Algebra(scope.formulas)
        self.now: Constant = Constant("timestamp", datetime.now(UTC).isoformat(" "))

    def read(self, node: Node) -> Value:
        node, algebra = node.unnest(), self.algebra
        kind = type(node)
        if isinstance(node, exp.Column):
            return self.scope.column(node)
        if constant := _constant(node):
            return constant
        if kind in _ARITHMETIC:
            return algebra.arithmetic(self.read(node.this), _ARITHMETIC[kind], self.read(node.expression))
        if kind in _COMPARISONS:
            return self._comparison(node, _COMPARISONS[kind])
        if kind in (exp.And, exp.Or):
            return algebra.joined(node.key, [self.read(part) for part in conjuncts(node, kind)])
        value = self._predicate(node) or self._function(node)
        if value is None:
            hint = f"; {_OVERLAP}" if isinstance(node, exp.Overlaps) else ""
            raise RefusalError(node, f"is not an expression that can be evaluated{hint}")
        return value

    def _comparison(self, node: Node, operator: str) -> Value:
        left, right = node.this.unnest(), node.expression.unnest()
        are_rows = isinstance(left, exp.Tuple) and isinstance(right, exp.Tuple)
        if not (operator == "=" and are_rows and len(left.expressions) == len(right.expressions) > 0):
            return self.algebra.compare(self.read(left), operator, self.read(right))
        # In Spark SQL and in DuckDB, two rows with nulls in the same places are equal.
        pairs = zip(left.expressions, right.expressions, strict=True)
        return self.algebra.joined(
            "and", [self.algebra.null_safe_equal(*map(self.read, pair)) for pair in pairs]
        )

    def _predicate(self, node: Node) -> Value | None:
        algebra, test = self.algebra, None
        if isinstance(node, exp.Not):
            return algebra.negation(self.read(node.this))
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            value, low, high = (self.read(node.args[part]) for part in ("this", "low", "high"))
            test = algebra.joined(
                "and", [algebra.compare(value, ">=", low), algebra.compare(value, "<=", high)]
            )
        elif isinstance(node, exp.In) and node.expressions:
            test = algebra.among(self.read(node.this), [self.read(choice) for choice in node.expressions])
        elif isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            test = algebra.is_null(self.read(node.this))
        elif isinstance(node, exp.NullSafeEQ | exp.NullSafeNEQ) or (
            isinstance(node, exp.Is) and isinstance(node.expression, exp.Boolean)
        ):
            test = algebra.null_safe_equal(self.read(node.this), self.read(node.expression))
        elif isinstance(node, exp.Like | exp.ILike):
            test = self._like(node, "\\")
        elif isinstance(node, exp.Escape) and isinstance(node.this, exp.Like | exp.ILike):
            node, test = node.this, self._like(node.this, node.expression.name)
        is_negated = node.args.get("negate") or isinstance(node, exp.NullSafeNEQ)
        return algebra.negation(test) if test and is_negated else test

    def _like(self, node: Node, escape: str) -> Value:
        text, written = self.read(node.this), calls.text_of(node.expression)
        name = f"{spelled(text)} {node.key} '{written}'"
        if isinstance(node, exp.ILike):
            text, written = self.algebra.add("lower", text), written.lower()
        if len(escape) != 1 or like_pattern(written, escape) is None:
            raise RefusalError(
                node,
                "needs one escape character (\\, unless ESCAPE names it), followed by %, _ or itself",
            )
        return self.algebra.add("like", text, detail=escape + written, text=name)

    def _function(self, node: Node) -> Value | None:
        algebra = self.algebra
        if isinstance(node, exp.Neg):
            return algebra.negative(self.read(node.this))
        if isinstance(node, exp.Cast) and not node.args.get("format"):
            return algebra.cast(self.read(node.this), _type_name(node.to), isinstance(node, exp.TryCast))
        if isinstance(node, exp.Case):
            return self._case(node)
        if isinstance(node, exp.Trim):
            characters = calls.text_of(node.expression) if node.expression else " "
            function, text = (
                _TRIMS[node.text("position") or node.args.get("position") or ""],
                self.read(node.this),
            )
            return algebra.add(function, text, detail=characters, text=f"{function}({spelled(text)})")
        if isinstance(node, exp.Anonymous):
            return calls.read_call(node, node.name.lower(), node.expressions, self)
        written: dict[type[Node], tuple[str, ...]] = {
            exp.If: ("if", "this", "true", "false"),
            exp.DPipe: ("concat", "this", "expression"),
            exp.Substring: ("substring", "this", "start", "length"),
            exp.Extract: ("date_part", "this", "expression"),
            exp.CurrentDate: ("current_date", "this"),
            exp.CurrentTimestamp: ("now", "this"),
        }
        if type(node) not in written:
            return None
        name, *parts = written[type(node)]
        return calls.read_call(node, name, [node.args[part] for part in parts if node.args.get(part)], self)

    def _case(self, node: exp.Case) -> Value:
        subject = self.read(node.this) if node.this else None
        chosen = self.read(node.args["default"]) if node.args.get("default") else NULL
        for branch in reversed(node.args["ifs"]):
            test = self.read(branch.this)
            test = self.algebra.compare(subject, "=", test) if subject else test
            chosen = self.algebra.add("if", test, self.read(branch.args["true"]), chosen)
        return chosen


def _constant(node: Node) -> Constant | None:
    if isinstance(node, exp.Literal) and not node.is_string:
        number = re.fullmatch(_NUMBER, node.name)
        return Constant("double" if number[1] else "decimal", node.name) if number else None
    if isinstance(node, exp.Literal):
        return Constant("text", node.name)
    if isinstance(node, exp.Boolean):
        return TRUE if node.this else FALSE
    if isinstance(node, exp.Null):
        return NULL
    if isinstance(node, exp.Interval):
        return _interval(node, node.this.name)
    if type(node) is not exp.Cast or not node.this.is_string:
        return None
    if node.to.is_type("interval"):
        return _interval(node, node.this.name)
    if node.to.is_type("uuid"):
        return Constant("uuid", node.this.name)
    if node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
        return Constant(_TYPES.get(node.to.this.name.lower(), "timestamp"), node.this.name)
    return None


def _interval(node: Node, text: str) -> Constant:
    try:
        return constants.interval(read_interval(text))._replace(text=text)
    except IntervalError as error:
        raise RefusalError(node, str(error)) from None


def _type_name(written: exp.DataType) -> str:
    name, sizes = getattr(written.this, "name", "").lower(), [size.name for size in written.expressions]
    if name == "decimal" and all(size.isdecimal() and len(size) < 3 for size in sizes):
        precision, scale = [*map(int, sizes), 0][:2] if sizes else (10, 0)
        if scale <= precision and 0 < precision <= 38:
            return f"decimal({precision}, {scale})"
    if name not in _TYPES or (sizes and _TYPES[name] != "string"):
        known = "tinyint to bigint, decimal(38, s) or narrower, float, double, string, binary, boolean, date"
        raise RefusalError(
            written, f"is not a type to cast to; there are {known}, timestamp and timestamp_ntz"
        )
    return _TYPES[name]
