"""The options: what there are, how their values are read, and what the caller calls them."""
