"""The algorithm, on arrays alone: sort, find each row's slice, and measure it."""
