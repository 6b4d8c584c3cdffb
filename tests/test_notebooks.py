import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import duckdb
import matplotlib
import nbclient
import nbformat

import joincount.cli.generate

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def run_databricks_notebook(spark, **typed):
    """A workspace gives a notebook `spark`, `dbutils` and `display`."""
    matplotlib.use("Agg")
    values, shown = dict(typed), []
    widgets = SimpleNamespace(
        text=lambda name, default, _: values.setdefault(name, default), get=values.__getitem__
    )
    ambient = {"spark": spark, "dbutils": SimpleNamespace(widgets=widgets), "display": shown.append}
    return runpy.run_path(str(NOTEBOOKS / "databricks.py"), ambient), shown


def test_the_databricks_notebook_counts_paths(spark, tmp_path):
    assert (NOTEBOOKS / "databricks.py").read_text().startswith("# Databricks notebook source\n")
    t1, t2 = joincount.cli.generate.generate(tmp_path, t1_size=5000, t2_size=5000)
    found, (figure, _, _) = run_databricks_notebook(spark, t1=str(t1), t2=str(t2))
    tables = f"read_csv('{t1}', names = ['a', 'b']) t1 join read_csv('{t2}', names = ['a', 'b']) t2"
    query = f"select count(*) from {tables} on t1.a = t2.a and t1.b > t2.b"
    assert found["total"] == duckdb.sql(query).fetchall()[0][0]
    assert len(figure.axes[0].patches) == 15


def test_the_databricks_notebook_needs_only_its_widgets_for_a_users_own_table(spark):
    days = "select if(id < 9, 'ann', 'bo') as `card no`, timestamp_seconds(id * 86400) as paid from range(12)"
    spark.sql(days).createOrReplaceTempView("payments")
    found, (_, rolled, busiest) = run_databricks_notebook(
        spark, t1="payments", key="card no", time="paid", window="2d"
    )
    spark.catalog.dropTempView("payments")
    assert found["total"] == 36 + 3
    assert sorted(row.rows_in_2d for row in rolled.collect()) == [1] * 2 + [2] * 10
    assert busiest.collect() == [("ann", 36), ("bo", 3)]


def test_the_databricks_notebook_runs_with_empty_widgets(spark):
    found, _ = run_databricks_notebook(spark)
    assert found["hottest"][0].a == 0
    assert found["total"] > found["hottest"][0].pairs > 10**9


def test_the_flights_notebook_gives_its_stored_outputs(tmp_path):
    def results(notebook):
        outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
        return [output.data["text/plain"] for output in outputs if "data" in output]

    notebook = nbformat.read(NOTEBOOKS / "flights.ipynb", as_version=4)
    stored = results(notebook)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}}).execute()
    assert results(notebook)[1:] == stored[1:]  # the first is `explain`, which names the machine's cores
    assert {"6601297398", "402402"} <= set(stored)  # DuckDB's answers for the count and the overlap


def test_the_flights_notebook_stores_no_timings_and_no_paths():
    notebook = nbformat.read(NOTEBOOKS / "flights.ipynb", as_version=4)
    assert not any(cell.metadata for cell in notebook.cells)  # where Jupyter notes when each cell ran
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    texts = [output.get("text") or output.data["text/plain"] for output in outputs]
    assert texts
    assert not re.search(r"/\w+/\w+", "\n".join(texts))
