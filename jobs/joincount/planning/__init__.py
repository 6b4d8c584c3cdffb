"""A query and what is known of the data, to a Plan: types, cuts and limits."""
