"""From a whole SELECT to a Query. Every part of it is either answered or refused by name."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from joincount.query import measures, parser
from joincount.query.condition import Comparison, HasColumn, Operand
from joincount.query.operands import Scope
from joincount.query.query import Aggregate, Ordered, Presentation, Query, Selected
from joincount.query.syntax import Node, RefusalError, refusing, syntax_tree
from joincount_udfs.model.datatypes import fold
from joincount_udfs.model.plan import T1, T2, Per

OPTION = "the query"
FORMS = f"""A query is one inner or left join of two named tables:
  select a.carrier, count(*) as n, avg(b.delay) as delay
  from flights a left join flights b on a.origin = b.origin and b.ts < a.ts
  where a.month = 1 group by a.carrier order by n desc limit 10
{parser.FORMS}
{measures.FORMS}"""
_CLAUSES = {"expressions", "from", "joins", "where", "group", "order", "limit"}
_JOINS_TAKEN_FOR_ALIASES = ("positional", "paste", "any", "asof")
_NAMES_OF_CLAUSES = {"laterals": "LATERAL", "windows": "WINDOW", "hint": "a hint"}


class Statement(NamedTuple):
    """A SELECT whose tables are known, though not yet their columns."""

    text: str
    tree: exp.Select
    join: exp.Join
    tables: tuple[tuple[str, ...], ...]  # each name's parts, as in catalog.schema.table
    aliases: tuple[str, ...]


def parse_statement(sql: str) -> Statement:
    with refusing(OPTION, FORMS):
        tree = syntax_tree(sql, OPTION)
        if not isinstance(tree, exp.Select):
            raise RefusalError(sql, f"has {tree.key.upper()}, which cannot be answered")
        _require_only(tree, _CLAUSES)
        source, joins = tree.args.get("from") or tree.args.get("from_"), tree.args.get("joins") or []
        if not source or len(joins) != 1:
            raise RefusalError(sql, f"joins {len(joins) + bool(source)} tables, and not two")
        (join,) = joins
        _require_only(join, {"this", "on", "using", "side", "kind"})
        if (
            join.side not in ("", "LEFT")
            or join.kind not in ("", "INNER", "OUTER", "CROSS")
            or (join.kind == "OUTER" and not join.side)
        ):
            kind = " ".join(filter(None, [join.side, join.kind]))
            raise RefusalError(join, f"is a {kind} JOIN, and only an inner or a left join can be answered")
        tables = [_table(node) for node in (source.this, join.this)]
        aliases = tuple(fold(table.alias_or_name) for table in tables)
        if fold(tables[T1].alias) in _JOINS_TAKEN_FOR_ALIASES:
            raise RefusalError(sql, f"has a {tables[T1].alias.upper()} JOIN, which cannot be answered")
        if aliases[T1] == aliases[T2]:
            raise RefusalError(join, "has the same name as the first table; give each an alias")
        return Statement(
            sql, tree, join, tuple(tuple(part.name for part in t.parts) for t in tables), aliases
        )


def _table(node: Node) -> exp.Table:
    if not isinstance(node, exp.Table) or not isinstance(node.this, exp.Identifier):
        raise RefusalError(node, "is not the name of a table; a subquery or a function cannot be answered")
    _require_only(node, {"this", "db", "catalog", "alias"})
    if alias := node.args.get("alias"):
        _require_only(alias, {"this"})
    return node


def _require_only(node: Node, allowed: set[str]) -> None:
    names = [name.removesuffix("_") for name, value in node.args.items() if value]
    if others := [_NAMES_OF_CLAUSES.get(name, name.upper()) for name in names if name not in allowed]:
        named = " and ".join(node.text("method").upper() if name == "METHOD" else name for name in others)
        raise RefusalError(node, f"has {named}, which cannot be answered")


def statement_query(statement: Statement, has_column: HasColumn) -> Query:
    tree, join = statement.tree, statement.join
    with refusing(OPTION, FORMS):
        using = tuple(fold(column.name) for column in join.args.get("using") or [])
        scope = Scope(has_column, statement.aliases, shared=using)
        parts = parser.read_parts([join.args["on"]] if join.args.get("on") else [], scope)
        parts.equalities.extend(Comparison(Operand(T1, name), "=", Operand(T2, name)) for name in using)
        where = parser.read_parts([tree.args["where"].this] if tree.args.get("where") else [], scope)
        # A WHERE on the second table fails on the nulls of a left join, which makes it an inner one.
        on_first = all(restriction.operand.table == T1 for restriction in where.restrictions)
        is_left = join.side == "LEFT" and on_first and not (where.equalities or where.ranged)
        if not is_left:
            parts = parser.Parts(
                parts.equalities + where.equalities,
                parts.ranged | where.ranged,
                parts.restrictions + where.restrictions,
            )
        condition = parser.condition_of(statement.text, parts)

        items = tree.expressions
        columns = {place: node for place, node in enumerate(items) if isinstance(node.unalias(), exp.Column)}
        measured = [node for place, node in enumerate(items) if place not in columns]
        if not measured or any(node.is_star for node in items):
            raise RefusalError(tree, "asks for the pairs themselves; select measures such as count(*)")
        by = _group_columns(tree, list(columns.values()), scope)
        aggregates = measures.read_aggregates(measured, condition, Per.GROUP, scope)
        presentation = _presentation(tree, by, dict(zip(map(id, measured), aggregates, strict=True)), scope)

    if not is_left:
        query = Query(condition, Per.TOTAL, aggregates, presentation=presentation)
        if not by:
            return query
        if set(by) == {equality.left for equality in condition.equalities}:  # the quicker way to the same
            return query._replace(per=Per.KEY, drops_unmatched=True)
        return query._replace(per=Per.GROUP, by=by, drops_unmatched=True)
    kept = tuple(where.restrictions)
    return Query(
        condition, Per.GROUP, aggregates, by=by, kept=kept, counts_unmatched=True, presentation=presentation
    )


def _group_columns(tree: exp.Select, selected: Sequence[Node], scope: Scope) -> tuple[Operand, ...]:
    group = tree.args.get("group")
    if group:
        _require_only(group, {"expressions", "all"})
    nodes = selected if group and group.args.get("all") else group.expressions if group else []
    by = []
    for node in nodes:
        # As in Spark SQL, a name here is a table's column before it is an alias.
        hides_alias = _is_alias(node, tree) and any(scope.has_column(t, fold(node.name)) for t in (T1, T2))
        column = (node if hides_alias else _referred_to(node, tree)).unalias().unnest()
        if not isinstance(column, exp.Column):
            raise RefusalError(node, "in GROUP BY is not a column; compute it into one first")
        if (operand := scope.column(column)).table != T1:
            raise RefusalError(
                node,
                "in GROUP BY is of the second table; group by its equal in the first, or swap the tables",
            )
        by.append(operand)
    return tuple(dict.fromkeys(by))


def _is_alias(node: Node, tree: exp.Select) -> bool:
    aliases = {fold(item.alias) for item in tree.expressions if item.alias}
    return isinstance(node, exp.Column) and not node.table and fold(node.name) in aliases


def _referred_to(node: Node, tree: exp.Select) -> Node:
    """The item of the select list that a number or an alias stands for; otherwise the node itself."""
    items: list[Node] = tree.expressions
    if isinstance(node, exp.Literal) and node.name.isdecimal() and not node.is_string:
        if not 1 <= int(node.name) <= len(items):
            raise RefusalError(node, f"is not a place in the select list, which has {len(items)}")
        return items[int(node.name) - 1]
    if _is_alias(node, tree):
        return next(item for item in items if fold(item.alias) == fold(node.name))
    return node


def _presentation(
    tree: exp.Select, by: Sequence[Operand], aggregates: dict[int, Aggregate], scope: Scope
) -> Presentation:
    """`aggregates` are by the identity of their items in the select list."""

    def source_of(node: Node) -> str:
        bare = node.unalias().unnest()
        if isinstance(bare, exp.Column):
            if (operand := scope.column(bare)) not in by:
                raise RefusalError(node, "is neither in GROUP BY nor inside a measure")
            return operand.column
        same = [item for item in tree.expressions if item is node] or [
            item for item in tree.expressions if item.unalias().unnest() == bare
        ]
        if not same:
            raise RefusalError(node, "in ORDER BY is not in the select list")
        return fold(aggregates[id(same[0])].name)

    columns = [
        Selected(source_of(item), aggregates[id(item)].name if id(item) in aggregates else item.alias_or_name)
        for item in tree.expressions
    ]
    names = [fold(column.name) for column in columns]
    for item, name in zip(tree.expressions, names, strict=True):
        if names.count(name) > 1:
            raise RefusalError(item, f"is one of two columns named {name}; give each its own name with AS")
    order = []
    if clause := tree.args.get("order"):
        _require_only(clause, {"expressions"})
        for item in clause.expressions:
            _require_only(item, {"this", "desc", "nulls_first"})
            node = _referred_to(item.this, tree)
            is_selected = isinstance(node, exp.Column) and not node.table and fold(node.name) in names
            source = columns[names.index(fold(node.name))].source if is_selected else source_of(node)
            order.append(Ordered(source, bool(item.args.get("desc")), bool(item.args.get("nulls_first"))))
    return Presentation(tuple(columns), tuple(order), _limit(tree.args.get("limit")))


def _limit(clause: Node | None) -> int | None:
    if clause is None:
        return None
    if not isinstance(clause, exp.Limit):
        raise RefusalError(clause, "cannot be answered; write LIMIT")
    _require_only(clause, {"expression"})
    number = clause.expression
    if not (isinstance(number, exp.Literal) and number.name.isdecimal() and len(number.name) < 10):
        raise RefusalError(clause, "must be a whole number below a billion")
    return int(number.name)
