"""What `by` groups t1 by, where that is an expression and not the name of a column."""

from sqlglot import exp

from joincount.query.condition import HasColumn, Operand
from joincount.query.formulas import Formulas
from joincount.query.parser import Parts
from joincount.query.scope import Scope
from joincount.query.syntax import RefusalError, refusing, syntax_tree

_FORMS = "It takes columns of t1, or expressions on them, as in carrier,date_trunc('month', ts) as month"


def parse_label(
    sql: str, has_column: HasColumn, formulas: Formulas, table: int, option: str
) -> tuple[Operand, str | None]:
    """With the name that it was given, if any. The time of `rolling` is read so too, for either table."""
    with refusing(option, _FORMS):
        tree = syntax_tree(sql, option, prefix="select ")
        clauses = [name for name, value in tree.args.items() if value]
        if not isinstance(tree, exp.Select) or clauses != ["expressions"] or len(tree.expressions) != 1:
            raise RefusalError(sql, "is neither a column of t1 nor an expression")
        (node,), parts = tree.expressions, Parts(Scope(has_column, formulas, default_table=table))
        if (operand := parts.of_a_table(parts.reader.read(node.unalias()), table)).table != table:
            raise RefusalError(node, "is not of t1 alone; use its equal in t1")
        return operand, node.alias or None
