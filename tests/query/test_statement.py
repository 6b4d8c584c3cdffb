"""Whole SELECTs against DuckDB, and what is refused."""

import random

import duckdb
import pyarrow as pa
import pyarrow.csv
import pytest
from statements import QUERIES, TABLES, assert_same

import joincount

pytestmark = pytest.mark.oldest
JOIN = "from orders o join visits v on o.who = v.who"
LEFT = JOIN.replace("join", "left join")


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("set default_null_order = 'nulls_first_on_asc_last_on_desc'")  # as in Spark SQL
        for name, table in TABLES.items():
            connection.register(name, table)
        yield connection


@pytest.mark.parametrize("form", ["frames", "cut", "csv"])
@pytest.mark.parametrize("query", QUERIES, ids=range(len(QUERIES)))
def test_queries_agree_with_duckdb(query, form, database, tiny_cuts, tmp_path):
    tables = dict(TABLES)
    if form == "cut":
        tiny_cuts(random.Random(query))
    if form == "csv":
        for name, table in TABLES.items():
            tables[name] = tmp_path / f"{name}.csv"
            pyarrow.csv.write_csv(table, tables[name])
    expected = database.sql(query)
    assert_same(query, joincount.sql(query, tables), expected.columns, expected.fetchall())


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (f"select * {JOIN}", "the pairs themselves"),
        (f"select o.who {JOIN} group by o.who", "the pairs themselves"),
        (f"select distinct count(*) {JOIN}", "has DISTINCT"),
        (f"select o.who, count(*) {JOIN}", "neither in GROUP BY"),
        (f"select count(*) {JOIN} group by v.page", "swap the tables"),
        (f"select count(*) {JOIN} group by o.ts + v.ts", "of the second table"),
        (f"select count(*) {JOIN} group by rollup (o.who)", "ROLLUP"),
        (f"select count(*) {JOIN} group by o.who with rollup", "ROLLUP"),
        (f"select count(*) {JOIN} group by 7", "not a place"),
        (f"select count(*) {JOIN} group by o.who having count(*) > 1", "has HAVING"),
        (f"select count(*) {JOIN} qualify true", "has QUALIFY"),
        (f"select count(*) {JOIN} limit 1 offset 1", "has OFFSET"),
        (f"select count(*) {JOIN} limit 10 percent", "cannot be answered|not valid SQL"),
        (f"select count(*) {JOIN} fetch first 1 rows only", "write LIMIT"),
        (f"select count(*) {JOIN} order by sum(v.secs)", "not in the select list"),
        (f"select count(*) {JOIN} where o.ts > 1 or v.ts > 1", "an OR across the tables"),
        (f"select count(*) {LEFT} where v.ts is null", "may keep the rows of a left join"),
        (f"select sum(coalesce(v.secs, 1)) {LEFT}", "row of nulls"),
        (f"select max(coalesce(v.secs, 0)) {LEFT}", "row of nulls"),
        (f"select count(*) {JOIN} where ts > 1", "both have it"),
        (f"select count(*) {JOIN} where nope > 1", "not a column of o or v"),
        (f"select count(*) {JOIN} where orders.ts > 1", "not a column of o or v"),
        (f"select count(*) {JOIN} join orders p on p.who = v.who", "joins 3 tables"),
        (f"select count(*) {JOIN} union select 1", "has UNION"),
        (f"select count(*) {JOIN}; select 1", "not one SELECT"),
        (f"select count(*) + 1 {JOIN}", "not a measure"),
        (f"select count(distinct v.page) {JOIN}", "only for each row"),
        (f"select sum(o.ts) {JOIN}", "measures are of v"),
        (f"select count(*) as who, o.who {JOIN} group by o.who", "two columns named who"),
        (f"with x as (select 1) select count(*) {JOIN}", "has WITH"),
        (f"select count(*) into x {JOIN}", "has INTO"),
        ("select count(*) from orders", "joins 1 tables"),
        ("select count(*) from orders join orders on true", "give each an alias"),
        ("select count(*) from orders o right join visits v using (who)", "RIGHT JOIN"),
        ("select count(*) from orders o full outer join visits v using (who)", "FULL OUTER JOIN"),
        ("select count(*) from orders o left semi join visits v using (who)", "SEMI"),
        ("select count(*) from orders o anti join visits v using (who)", "ANTI"),
        ("select count(*) from orders o natural join visits v", "has NATURAL"),
        ("select count(*) from orders o asof join visits v on o.ts > v.ts", "has ASOF"),
        ("select count(*) from orders positional join visits", "POSITIONAL"),
        ("select count(*) from orders o(a, b) join visits v using (who)", "has COLUMNS"),
        ("select count(*) from orders o tablesample (10 percent) join visits v using (who)", "SAMPLE"),
        ("select count(*) from (select * from orders) o join visits v using (who)", "subquery"),
        ("select count(*) from read_csv('x') o join visits v using (who)", "a function"),
        ("drop table orders", "does not start with SELECT"),
    ],
)
def test_nothing_in_a_query_is_ignored(query, message):
    with pytest.raises(joincount.InputError, match=message):
        joincount.sql(query, TABLES, engine="local")


def test_a_table_that_was_not_given_is_named():
    with pytest.raises(joincount.InputError, match="'visits', which was not given; pass it as NAME=TABLE"):
        joincount.sql(f"select count(*) {JOIN}", {"orders": TABLES["orders"]}, engine="local")


def test_nan_is_ordered_above_every_number():
    table = pa.table({"k": [1, 2, 3, 4], "x": [float("nan"), None, 5.0, float("inf")]})
    query = "select a.k, max(b.x) as most from t a join t b using (k) group by a.k order by most"
    assert joincount.sql(query, {"t": table})["k"].to_pylist() == [2, 3, 4, 1]
    assert joincount.sql(f"{query} desc", {"t": table})["k"].to_pylist() == [1, 4, 3, 2]


def test_a_condition_takes_names_that_only_one_table_has():
    orders, visits = TABLES.values()
    qualified = joincount.count(orders, visits, "t1.who = t2.who and t1.shop = 'n' and t2.secs > 5")
    assert joincount.count(orders, visits, "t1.who = t2.who and shop = 'n' and secs > 5") == qualified > 0


def test_explain_and_submit_take_the_arguments_of_each_function():
    query, visits = f"select count(*) as n {JOIN}", TABLES["visits"]
    assert joincount.submit(query, TABLES).result() == joincount.sql(query, TABLES)
    assert joincount.explain(query, TABLES).t2.rows == visits.num_rows
    rolled = {"by": "who", "time": "ts", "windows": 5, "select": "max(secs)"}
    assert joincount.submit(visits, **rolled).result() == joincount.rolling(visits, **rolled)
    assert "secs" in joincount.explain(visits, **rolled).t2.types
    measured = {"on": "t1.who = t2.who", "select": "max(secs)", "by": "page"}
    assert joincount.submit(visits, visits, **measured).result() == joincount.aggregate(
        visits, visits, **measured
    )
