# Databricks notebook source
# MAGIC %md
# MAGIC # Counting a join with joincount
# MAGIC
# MAGIC Install joincount's wheel on the cluster, or with `%pip install /path/to/the.whl`, without extras.
# MAGIC Then fill in the widgets: two tables, as paths or names in the catalog; the column that they share; a
# MAGIC column of times or numbers; and a window, such as `30d` for times or `1000` for numbers. Nothing else
# MAGIC needs editing. Without tables, it makes up some events.

# COMMAND ----------

import matplotlib.pyplot as plt
from pyspark.sql import functions as sf

import joincount

dbutils.widgets.text("t1", "", "1. First table")
dbutils.widgets.text("t2", "", "2. Second table (empty: the first)")
dbutils.widgets.text("key", "a", "3. Key column")
dbutils.widgets.text("time", "b", "4. Time or number column")
dbutils.widgets.text("window", "1000", "5. Window")

# COMMAND ----------

first, second, key, time, window = (
    dbutils.widgets.get(name).strip() for name in ("t1", "t2", "key", "time", "window")
)


def table(name):
    if not name:  # a few keys have most of the rows
        keys, times = sf.floor(sf.pow(sf.rand(1), 6) * 1000), sf.floor(sf.rand(2) * 100_000)
        return spark.range(200_000).select(keys.alias(key), times.alias(time))
    return name if "/" in name else spark.read.table(name)


t1 = table(first)
t2 = table(second) if second else t1
k, t = ("`{}`".format(name.replace("`", "``")) for name in (key, time))
on = f"t1.{k} = t2.{k} and t1.{t} > t2.{t}"
options = {"engine": spark, "memory_limit": "512MB"}  # a serverless UDF has 1 GB

# COMMAND ----------

# MAGIC %md ## The plan, from a sample

# COMMAND ----------

print(joincount.explain(t1, t2, on, **options))

# COMMAND ----------

# MAGIC %md ## The exact count: for each row of the first table, the earlier rows of the second with its key

# COMMAND ----------

total = joincount.count(t1, t2, on, **options)
print(f"{total:,}")

# COMMAND ----------

# MAGIC %md ## The keys that make the join large

# COMMAND ----------

per_key = joincount.aggregate(t1, t2, "count(*) as pairs", on=on, per="key", **options)
hottest = per_key.orderBy(sf.desc("pairs")).limit(15).collect()

figure, axes = plt.subplots(figsize=(7, 4))
axes.barh([str(row[0]) for row in hottest], [row.pairs for row in hottest])
axes.invert_yaxis()
axes.set(xlabel="pairs", ylabel=key, title="The keys with the most pairs")
display(figure)

# COMMAND ----------

# MAGIC %md ## A window for each row
# MAGIC The answer is a lazy DataFrame that stays on the cluster.

# COMMAND ----------

measures = f"count(*) as rows_in, min({t}) as earliest_in"
rolled = joincount.rolling(t1, by=[f'"{key}"'], time=time, windows=window, select=measures, **options)
display(rolled)

# COMMAND ----------

# MAGIC %md ## A whole query on the session's views
# MAGIC Any table or view of the session can be named, as in `spark.sql`.

# COMMAND ----------

rolled.createOrReplaceTempView("joincount_rolled")
busiest = joincount.sql(
    f"""select t1.{k}, count(*) as pairs
        from joincount_rolled t1 join joincount_rolled t2 on {on}
        group by 1 order by pairs desc limit 10""",
    **options,
)
display(busiest)
