"""At home in a PySpark pipeline: Columns, aliases, struct fields, and Spark's own types."""

import pytest
from chispa import assert_df_equality
from pyspark.sql import Window
from pyspark.sql import functions as sf
from spark_sql import ask

import joincount

pytestmark = pytest.mark.oldest


def events(spark, rows=60):
    return spark.range(0, rows, 1, 2).selectExpr(
        "id",
        "concat(if(id % 2 = 0, 'U', 'u'), id % 5) as user",
        "timestamp_seconds(pmod(hash(id), 9000)) as ts",
        "nullif(pmod(hash(id, 1), 9000), id) as until",
        "cast(id / 8 as decimal(9, 2)) as price",
        "named_struct('Shop', id % 3, 'where', named_struct('x', id % 7)) as info",
    )


def assert_strictly_equal(found, expected):
    assert_df_equality(found, expected, ignore_row_order=True)


def conditions():
    a, b = (lambda name, table=table: sf.col(f"{table}.{name}") for table in "ab")
    same_user, hour = sf.lower(a("user")) == sf.lower(b("user")), sf.expr("interval 1 hour")
    return {
        "range": same_user & b("ts").between(a("ts") - hour, a("ts")),
        "list": [a("user").eqNullSafe(b("user")), a("id") != b("id"), b("price") > 1.5],
        "difference": same_user & (sf.abs(b("ts").cast("long") - a("ts").cast("long")) / 60 <= 20),
        "interval": same_user & (b("ts") - a("ts") <= hour) & ~(b("ts") < a("ts")),
        "open end": (a("info.shop") == b("info")["shop"])
        & ((a("id") * 99 < b("until")) | b("until").isNull()),
        "any function": (sf.reverse(a("user")) == sf.reverse(b("user"))) & b("user").rlike("^u'?[12]"),
        "case": same_user & (sf.when(a("id") > 9, a("id")).otherwise(sf.lit("12").cast("long")) > b("id")),
        "sql": sf.expr("a.user = b.user and a.id > b.id + 3") & (a("id") < 50),
    }


def test_columns_as_the_condition(any_spark):
    source = events(any_spark)
    t1, t2 = source.alias("a"), source.where("id > 3").alias("b")
    for name, on in conditions().items():
        assert joincount.count(t1, t2, on) == t1.join(t2, on).count() > 0, name


def test_columns_of_the_dataframes_themselves(any_spark):
    t1, t2 = events(any_spark), events(any_spark, 40).withColumnRenamed("id", "click")
    on = (sf.upper(t1.user) == sf.upper(t2.user)) & (t2.ts < t1.ts) & (sf.col("click") > 5)
    counts = t1.join(t2, on, "left").groupBy("id").agg(sf.count("click").alias("matches"))
    found = joincount.count_per_row(t1, t2, on)
    assert found.columns == [*t1.columns, "matches"]
    assert_strictly_equal(found.select("id", "matches"), counts)


def test_a_column_that_either_table_could_mean_is_refused(any_spark, capfd):
    t1 = events(any_spark)
    derived = t1.withColumn("later", sf.col("id") + 1)
    for t2, on in [
        (t1, t1.id < t1.id),
        (derived, t1.id.cast("int") < derived.later),
        (derived, sf.when(sf.col("id") < sf.col("later"), True)),
    ]:
        with pytest.raises(joincount.InputError, match="could be of either DataFrame; give each an alias"):
            joincount.count(t1, t2, on)
    a, b = t1.alias("a"), t1.alias("b")
    for on, message in [
        (sf.col("a.nothing") == sf.col("b.id"), "UNRESOLVED_COLUMN"),
        (sf.max("a.id") == sf.col("b.id"), "(?i)aggregate|unsupported"),
        (sf.explode(sf.array("a.id")) == sf.col("b.id"), "(?i)generator|unsupported"),
        (sf.pow("a.id", "b.id") > 4, "calls pow"),
        ((sf.col("a.id") * sf.col("b.id")).cast("int") > 4, "mixes the tables"),
    ]:
        with pytest.raises(joincount.InputError, match=message):
            joincount.count(a, b, on)
    with pytest.raises(joincount.InputError, match="needs Spark DataFrames"):
        joincount.count("t1.csv", t1, sf.col("id") > 1)
    assert capfd.readouterr() == ("", "")


def test_names_of_keys_aliases_and_struct_fields_in_text(any_spark):
    t1, t2 = events(any_spark).alias("a"), events(any_spark, 40).alias("b")
    assert joincount.count(t1, t2, ["user", "id"]) == t1.join(t2, ["user", "id"]).count()
    on = "a.info.shop = b.info.shop and b.info.`where`.x < a.info.`where`.x"
    expected = t1.join(t2, sf.expr(on)).count()
    assert joincount.count(t1, t2, on) == expected
    assert joincount.count(t1, t2, on.replace("a.i", "t1.i").replace("b.i", "t2.i")) == expected
    per_key = joincount.count_per_key(t1, t2, on="info.shop")
    assert sorted(per_key.collect()) == [(0, 280), (1, 260), (2, 260)]
    with pytest.raises(joincount.InputError, match=r"t2\.info\.till' is not a column"):
        joincount.count(t1, t2, "t1.id = t2.info.till")


def test_rolling_with_columns_is_sparks_window(any_spark):
    frame, seconds = events(any_spark), sf.col("ts").cast("long")
    measures = {
        "n": sf.count("*"),
        "ends": sf.count("until"),
        "spent": sf.sum(sf.col("price") * 2),
        "dear": sf.avg(sf.when(sf.col("id") > 9, sf.col("price"))),
        "top": sf.max("info.where.x"),
    }
    select = [measure.alias(name) for name, measure in measures.items()]
    found = joincount.rolling(frame, [sf.lower("user"), "info.shop"], seconds, 2000, "both", select)
    window = Window.partitionBy(sf.lower("user"), "info.shop").orderBy(seconds).rangeBetween(-2000, 0)
    native = [measure.over(window).alias(f"{name}_2000") for name, measure in measures.items()]
    assert_strictly_equal(found, frame.select("*", *native))
    shops = joincount.rolling(
        frame, "user", "id", 30, select=sf.countDistinct("info.shop"), keep=["price", "id"]
    )
    assert shops.columns == ["price", "id", "count(DISTINCT info.shop)_30"]
    assert shops.where("id = 59").first()[2] == 3


@pytest.mark.parametrize("grouping", ["", "t1.id", "t1.id % 3, t1.user"])
def test_groups_and_totals_have_the_native_querys_schema(any_spark, grouping):
    t1, t2 = events(any_spark), events(any_spark, 40)
    labels = "".join(
        f"{label} as g{place}, " for place, label in enumerate(filter(None, grouping.split(",")))
    )
    query = (
        f"select {labels} count(*) as n, sum(t2.price) as s, avg(t2.price) as m, sum(t2.id) as i,"
        " min(t2.ts) as t from t1 join t2 on t1.user = t2.user and t2.ts < t1.ts"
        f" {'group by all' * bool(grouping)}"
    )
    expected = ask(t1, t2, query)
    assert_strictly_equal(joincount.sql(query, engine=any_spark), expected)


def test_groups_by_a_column(any_spark):
    t1, t2, label = events(any_spark), events(any_spark, 40), sf.lower("user").alias("user")
    found = joincount.aggregate(t1, t2, [sf.expr("count(*) as n"), sf.max("price")], on="id", by=label)
    pairs = t1.select("id", label).join(t2.select("id", "price"), "id")
    expected = pairs.groupBy("user").agg(sf.count("*").alias("n"), sf.max("price").alias("max(price)"))
    assert_strictly_equal(found, expected)


def test_many_columns_of_one_type_come_through_unchanged(any_spark):
    values = ["id", "id / 3", "string(id)", "timestamp_seconds(id)", "id > 4", "date_from_unix_date(int(id))"]
    values += ["cast(id as decimal(20, 2))", "array(id)", "cast(timestamp_seconds(id) as timestamp_ntz)"]
    columns = [
        f"if(id % 4 = {n}, null, {value}) as v{v}_{n}" for v, value in enumerate(values) for n in range(3)
    ]
    wide = any_spark.range(20).selectExpr("id", "id % 2 as k", *columns)
    for t2 in (wide, any_spark.range(20).selectExpr("id", "int(id % 2) as k")):
        found = joincount.count_per_row(wide, t2, ["k", "t2.id < t1.id"])
        assert_strictly_equal(found, wide.withColumn("matches", sf.coalesce(sf.expr("id div 2"), sf.lit(0))))


def test_a_column_called_user_is_not_the_sessions_user(any_spark):
    t1 = any_spark.sql("select * from values ('ann', 1), ('bo', 2) as t(buyer, id)")
    t2 = any_spark.sql("select * from values ('ann', 1), ('ann', 2), ('cy', 2) as t(user, cid)")
    for on in (
        sf.col("buyer") == sf.lower("user"),
        (sf.col("id") == sf.col("cid")) & (sf.col("user") != "ann"),
        sf.expr("buyer = user"),
    ):
        assert joincount.count(t1, t2, on) == joincount.count(t2, t1, on) == t1.join(t2, on).count() > 0
    with pytest.raises(joincount.InputError, match="could be of either"):
        joincount.count(t2, t2.select("*"), sf.col("user") == sf.col("user"))
    with pytest.raises(joincount.InputError, match="`user`"):
        joincount.aggregate(t2, t1, sf.max("user"), on="cid = id")


def test_columns_that_are_no_measure_and_no_time(any_spark):
    frame = events(any_spark)
    for measure in (sf.sum("id") / sf.count("*"), sf.round(sf.avg("id")), sf.sum("id").cast("int")):
        with pytest.raises(joincount.InputError, match="is not one measure"):
            joincount.rolling(frame, "user", "id", 5, select=measure)
    with pytest.raises(joincount.InputError, match="one value for each row"):
        joincount.rolling(frame, "user", frame.id.desc(), 5)
