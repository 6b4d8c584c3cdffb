"""From a condition and its columns' types to the plan that the workers follow."""

from joincount.planning.arrangement import arrange
from joincount.planning.terms import Terms
from joincount.query.condition import Condition
from joincount_udfs.model.datatypes import Source
from joincount_udfs.model.plan import End, Plan, Side


def build_plan(condition: Condition, sources: list[Source], terms: Terms, per: str | None) -> Plan:
    keys, values, filters = terms
    arrangement = arrange(condition, all(term.domain.is_word for term in values.values()))
    roles, idle = arrangement.roles, (0,) * (per == "key")
    sides = tuple(
        Side(
            sources[table],
            tuple(keys[table]),
            tuple(values[operand] for operand in arrangement.values[table]),
            tuple(filters[table]),
            tuple(End(role.value, tag) for tag, role in enumerate(roles) if role.table == table),
            arrangement.nonempty[table],
        )
        for table in (0, 1)
    )
    asks, offers = ((*(role.sign * (role.table == table) for role in roles), *idle) for table in (0, 1))
    return Plan(sides, asks, offers, arrangement.comparisons, arrangement.descending, per)
