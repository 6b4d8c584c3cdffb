# Databricks notebook source
# MAGIC %md
# MAGIC # Counting a join with joincount
# MAGIC
# MAGIC Install joincount's wheel on the cluster, or with `%pip install /path/to/the.whl`, without extras.
# MAGIC Give two tables in the widgets: paths, or names in the catalog. Left empty, they are made-up events.

# COMMAND ----------

import matplotlib.pyplot as plt
from pyspark.sql import functions as sf

import joincount

dbutils.widgets.text("t1", "", "t1: path or table")
dbutils.widgets.text("t2", "", "t2: path or table")
dbutils.widgets.text("on", "t1.a = t2.a and t1.b > t2.b", "Condition")
dbutils.widgets.text("window", "t1.a = t2.a and t2.b between t1.b - 1000 and t1.b", "Per-row window")

# COMMAND ----------


def table(widget, seed):
    name = dbutils.widgets.get(widget).strip()
    if not name:  # a few keys have most of the rows
        key, value = sf.floor(sf.pow(sf.rand(seed), 6) * 1000), sf.floor(sf.rand(seed + 10) * 100_000)
        return spark.range(200_000).select(key.alias("a"), value.alias("b"))
    return name if "/" in name else spark.read.table(name)


t1, t2, on = table("t1", 1), table("t2", 2), dbutils.widgets.get("on")
options = {"engine": spark, "memory_limit": "512MB"}  # a serverless UDF has 1 GB

# COMMAND ----------

# MAGIC %md ## The plan, from a sample

# COMMAND ----------

print(joincount.explain(t1, t2, on, **options))

# COMMAND ----------

# MAGIC %md ## The exact count

# COMMAND ----------

total = joincount.count(t1, t2, on, **options)
print(f"{total:,}")

# COMMAND ----------

# MAGIC %md ## The keys that make the join large

# COMMAND ----------

per_key = joincount.count_per_key(t1, t2, on, **options)
hottest = per_key.orderBy(sf.desc("matches")).limit(15).collect()

figure, axes = plt.subplots(figsize=(7, 4))
axes.barh([", ".join(map(str, row[:-1])) for row in hottest], [row.matches for row in hottest])
axes.invert_yaxis()
axes.set(xlabel="matches", ylabel="key", title="The keys with the most matches")
display(figure)

# COMMAND ----------

# MAGIC %md ## A window for each row
# MAGIC The answer is a DataFrame that stays on the cluster.

# COMMAND ----------

per_row = joincount.count_per_row(t1, t2, dbutils.widgets.get("window"), **options)
display(per_row)
