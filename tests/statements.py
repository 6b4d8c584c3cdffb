"""SELECTs that DuckDB and Spark SQL answer too, on two small tables with ties, nulls and a hot key."""

import random

import pyarrow as pa
import pytest

_chance = random.Random(0)


def _table(rows, **pools):
    return pa.table({name: _chance.choices(pool, k=rows) for name, pool in pools.items()})


_WHO = ["ann"] * 6 + ["bo", "cy", None]
TABLES = {
    "orders": _table(60, who=[*_WHO, "di"], ts=[*range(20), None], shop=["n", "s", "w", None]),
    "visits": _table(
        80, who=_WHO, ts=[*range(20), None], page=["home", "cart", None], secs=[*range(9), None]
    ),
}
_ON = "orders o {} join visits v on o.who = v.who and v.ts < o.ts"
INNER, LEFT = _ON.format("inner"), _ON.format("left")
QUERIES = [
    f"select count(*) as n from {INNER}",
    f"SELECT count(1) n, Sum(secs) s, avg(v.secs) a, min(page) p FROM {INNER} WHERE shop = 'n';",
    f"select count(*) as n, sum(secs) as s from {INNER} where secs > 99",
    f"select count(*) as n, count(v.ts) as m, max(secs) as s from {LEFT}",
    f"select count(*) as n, max(secs) as s from {LEFT} where o.ts > 99",
    f"select o.who, count(*) as n from {INNER} group by o.who",
    f"select sum(secs) as s, o.who as person from {INNER} and o.shop = 'w' group by person",
    f"select o.who, count(*) as n, count(page) as pages from {LEFT} group by 1",
    f"select shop, o.ts, count(*) as n, max(page) as p from {INNER} where v.secs <> 3 group by all",
    f"select count(*) as n from {INNER} group by shop",
    f"select shop, count(*) as n from {LEFT} and o.ts > 9 and page = 'cart' group by shop",
    f"select shop, count(*) as n from {LEFT} where o.ts > 9 group by shop",
    f"select shop, count(*) as n from {LEFT} where page = 'cart' group by shop",
    f"select shop, count(*) filter (where v.ts >= o.ts - 2) as near, count(*) as n from {LEFT} group by shop",
    f"select o.ts, shop, sum(secs) as s from {LEFT} group by o.ts, shop "
    "order by s desc, 1, shop nulls last limit 25",
    f"select shop, count(*) as n from {INNER} group by shop order by count(*)",
    "select count(*) as n from orders o join visits v on 1 = 1 where 1 = 1 and o.who = v.who",
    "select who, count(*) as n, min(v.ts) as first_ts from orders "
    "left outer join visits v using (who) group by who",
    "select shop, count(*) as n from orders, visits where orders.ts between visits.ts and secs group by shop",
    "select a.page, avg(b.secs) as s from visits a "
    "join visits b on a.who = b.who and a.ts <> b.ts group by a.page",
    f"select upper(shop) as s, o.ts % 2 as odd, sum(secs * 2) as n from {INNER} group by 1, o.ts % 2",
    f"select shop, sum(case when page = 'cart' then 1 else 0 end) as a, avg(coalesce(secs, 0)) as b, "
    f"count(*) filter (where page is null) as c, count(coalesce(page, '')) as d from {LEFT} group by shop",
    f"select shop, count(*) as n from {LEFT} where shop is null or o.ts in (1, 2, 3) group by shop",
    f"select shop, count(*) as n from {LEFT} where page is not null or secs > 3 group by shop",
    f"select o.who, sum(secs) as s from {INNER} and shop <> page and o.ts > secs group by o.who",
    f"select shop, count(*) as n from {LEFT} and o.ts <> secs group by shop",
    "select lower(o.who) as w, count(*) as n from orders o join visits v on lower(o.who) = v.who group by w",
    "select o.who, count(*) as n from orders o join visits v on o.who is not distinct from v.who group by 1",
]


def assert_same(query, table, columns, rows):
    found = [tuple(row.values()) for row in table.to_pylist()]
    if "order by" not in query:
        found, rows = (
            sorted(some, key=lambda row: [str(cell)[:9] for cell in row])
            for some in (found, map(tuple, rows))
        )
    assert table.column_names == columns
    assert found == [pytest.approx(tuple(row)) for row in rows]
