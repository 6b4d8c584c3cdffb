"""Typed values to columns of integers or bytes whose plain order is SQL's."""
