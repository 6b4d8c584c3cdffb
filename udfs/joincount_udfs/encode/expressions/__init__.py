"""Expressions on one table, with the meaning that Spark SQL gives them."""
