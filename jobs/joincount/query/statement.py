"""From a whole SELECT to a Query. Every part of it is either answered or refused by name."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from sqlglot import exp

from joincount.query import constants, measures, parser
from joincount.query.condition import BOTH, FALSE, NULL, TRUE, Comparison, HasColumn, Operand, Value
from joincount.query.expressions import conjuncts
from joincount.query.formulas import Formulas, spelled
from joincount.query.query import Aggregate, Ordered, Presentation, Query, Selected
from joincount.query.scope import Scope
from joincount.query.syntax import Node, RefusalError, refusing, syntax_tree
from joincount_udfs.match.measures import DEFINITIONS
from joincount_udfs.model.datatypes import caseless
from joincount_udfs.model.plan import T1, T2, Per

OPTION = "the query"
FORMS = """A query is one inner or left join of two named tables:
  select a.carrier, count(*) as n, avg(b.delay) as delay
  from flights a left join flights b on a.origin = b.origin and b.ts < a.ts
  where a.month = 1 group by a.carrier order by n desc limit 10"""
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
        aliases = tuple(caseless(table.alias_or_name) for table in tables)
        if caseless(tables[T1].alias) in _JOINS_TAKEN_FOR_ALIASES:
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
    tree, join, formulas = statement.tree, statement.join, Formulas()
    using = tuple(caseless(column.name) for column in join.args.get("using") or [])
    scope = Scope(has_column, formulas, statement.aliases, shared=using)
    with refusing(OPTION, parser.FORMS):
        parts = parser.Parts(scope)
        parts.read([join.args["on"]] if join.args.get("on") else [])
        parts.equalities.extend(Comparison(Operand(T1, name), "=", Operand(T2, name)) for name in using)
        left_where = _read_where(tree, parts, scope, is_left=join.side == "LEFT")
        condition = parts.condition(statement.text)

    with refusing(OPTION, measures.FORMS):
        items = tree.expressions
        measured = [node for node in items if measures.has_measure(node) or node.find(exp.Window, exp.Filter)]
        if not measured or any(node.is_star for node in items):
            for item in items:  # an aggregate that there is not is told as such
                if isinstance(item.unalias(), exp.Anonymous):
                    parts.reader.read(item.unalias())
            raise RefusalError(tree, "asks for the pairs themselves; select measures such as count(*)")
        grouped = [item for item in items if not any(item is one for one in measured)]
        labels = [*grouped, *filter(None, [tree.args.get("group")])]
        of_measures, of_labels = measures.tables_of(measured, scope), measures.tables_of(labels, scope)
        scope = scope._replace(may_swap=left_where is None and T2 not in of_measures and T1 not in of_labels)
        aggregates = measures.read_aggregates(measured, condition, Per.GROUP, scope)
        if left_where is not None:
            aggregates = tuple(map(partial(_in_left_join, formulas), measured, aggregates))

    with refusing(OPTION, FORMS):
        by = _group_columns(tree, grouped, parts, scope)
        keys = tuple(dict.fromkeys(equality.left for equality in condition.equalities))
        is_per_key = left_where is None and set(by) == set(keys)  # the quicker way to the same
        by = keys if is_per_key else by
        presentation = _presentation(tree, by, dict(zip(map(id, measured), aggregates, strict=True)), parts)

    query = Query(condition, formulas, Per.GROUP, aggregates, by=by, presentation=presentation)
    if left_where is not None:
        return query._replace(where=tuple(left_where.restrictions))
    if not by:
        return query._replace(per=Per.TOTAL)
    query = query._replace(drops_unmatched=True)
    return query._replace(by=()).per_key() if is_per_key else query


def _read_where(tree: exp.Select, parts: parser.Parts, scope: Scope, is_left: bool) -> parser.Parts | None:
    """Adds it to the condition; but if the join stays a left one, returns its filters on the first table."""
    tests: list[tuple[Value, Node]] = []
    for node in conjuncts(tree.args["where"].this) if tree.args.get("where") else ():
        with parts.refusals.noting():
            tests.append((parts.reader.read(node), node))
    # A WHERE that fails on the nulls of a left join makes it an inner one.
    is_left = is_left and not any(
        isinstance(test, Operand)
        and test.table in (T2, BOTH)
        and scope.formulas.without_t2(test) in (NULL, FALSE)
        for test, _ in tests
    )
    target = parser.Parts(scope, parts.refusals, constants_table=T1) if is_left else parts
    for test, node in tests:
        with parts.refusals.noting():
            if is_left and isinstance(test, Operand) and test.table in (T2, BOTH):
                problem = "in WHERE may keep the rows of a left join that have no match"
                way_out = "move it into ON, or count per row and keep the rows with 0 matches"
                raise RefusalError(node, f"{problem}; {way_out}")
            target.add(test, node)
    return target if is_left else None


def _in_left_join(formulas: Formulas, node: Node, aggregate: Aggregate) -> Aggregate:
    """A row without a match stands beside one row of nulls, which a measure includes unless that is null."""
    tests = [formulas.without_t2(restriction.operand) for restriction in aggregate.restrictions]
    value = formulas.without_t2(aggregate.argument) if aggregate.argument else TRUE
    if value == NULL or {NULL, FALSE} & set(tests) or any(not one.unless for one in aggregate.range):
        return aggregate
    adds_nothing = aggregate.function in ("sum", "avg") and value and constants.amount_of(value) == 0
    are_true = all(
        one.operator == "=" and one.constants == (test,)
        for one, test in zip(aggregate.restrictions, tests, strict=True)
    )
    if aggregate.range or not are_true or not (adds_nothing or (value and aggregate.function == "count")):
        problem = "would take a value from the row of nulls that a left join gives a row without a match"
        raise RefusalError(node, f"{problem}; add filter (where ... is not null) on a column of that table")
    return aggregate._replace(counts_unmatched=True)


def _group_columns(
    tree: exp.Select, selected: Sequence[Node], parts: parser.Parts, scope: Scope
) -> tuple[Operand, ...]:
    group = tree.args.get("group")
    if group:
        _require_only(group, {"expressions", "all"})
    nodes = selected if group and group.args.get("all") else group.expressions if group else []
    by = []
    for node in nodes:
        # As in Spark SQL, a name here is a table's column before it is an alias.
        hides_alias = _is_alias(node, tree) and any(
            scope.has_column(t, caseless(node.name)) for t in (T1, T2)
        )
        is_selected = any(node is item for item in selected)
        expression = (node if hides_alias or is_selected else _referred_to(node, tree)).unalias()
        if (operand := parts.of_a_table(parts.reader.read(expression), T1)).table != T1:
            way_out = (
                "swap the tables" if scope.may_swap else "group by its equal in the first, if it has one"
            )
            raise RefusalError(node, f"in GROUP BY is of the second table; {way_out}")
        by.append(operand)
    return tuple(dict.fromkeys(by))


def _is_alias(node: Node, tree: exp.Select) -> bool:
    aliases = {caseless(item.alias) for item in tree.expressions if item.alias}
    return isinstance(node, exp.Column) and not node.table and caseless(node.name) in aliases


def _referred_to(node: Node, tree: exp.Select) -> Node:
    """The item of the select list that a number or an alias stands for; otherwise the node itself."""
    items: list[Node] = tree.expressions
    if isinstance(node, exp.Literal) and node.name.isdecimal() and not node.is_string:
        if not 1 <= int(node.name) <= len(items):
            raise RefusalError(node, f"is not a place in the select list, which has {len(items)}")
        return items[int(node.name) - 1]
    if _is_alias(node, tree):
        return next(item for item in items if caseless(item.alias) == caseless(node.name))
    return node


def _presentation(
    tree: exp.Select, by: Sequence[Operand], aggregates: dict[int, Aggregate], parts: parser.Parts
) -> Presentation:
    """`aggregates` are by the identity of their items in the select list."""

    def source_of(node: Node) -> int:
        bare = node.unalias().unnest()
        if not measures.has_measure(bare):
            if (operand := parts.of_a_table(parts.reader.read(bare), T1)) not in by:
                raise RefusalError(node, "is neither in GROUP BY nor inside a measure")
            return by.index(operand)
        same = [item for item in tree.expressions if item is node] or [
            item for item in tree.expressions if item.unalias().unnest().sql() == bare.sql()
        ]
        if not same:
            raise RefusalError(node, "in ORDER BY is not in the select list")
        return len(by) + list(aggregates).index(id(same[0]))

    def name_of(item: Node) -> str:
        if id(item) in aggregates:
            return aggregates[id(item)].name
        is_named = item.alias or isinstance(item, exp.Column)
        return item.alias_or_name if is_named else spelled(parts.reader.read(item))

    columns = [Selected(source_of(item), name_of(item)) for item in tree.expressions]
    names = [caseless(column.name) for column in columns]
    for item, name in zip(tree.expressions, names, strict=True):
        if names.count(name) > 1:
            raise RefusalError(item, f"is one of two columns named {name}; give each its own name with AS")
    order = []
    if clause := tree.args.get("order"):
        _require_only(clause, {"expressions"})
        for item in clause.expressions:
            _require_only(item, {"this", "desc", "nulls_first"})
            node = _referred_to(item.this, tree)
            is_selected = isinstance(node, exp.Column) and not node.table and caseless(node.name) in names
            source = columns[names.index(caseless(node.name))].source if is_selected else source_of(node)
            order.append(Ordered(source, bool(item.args.get("desc")), bool(item.args.get("nulls_first"))))
    values = [
        *by,
        *(one.argument if DEFINITIONS[one.function].picks_a_value else None for one in aggregates.values()),
    ]
    order = [item._replace(column=values[item.source]) for item in order]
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
