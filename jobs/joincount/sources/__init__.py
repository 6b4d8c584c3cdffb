"""Files, URLs and frames as tables that can be sampled and cut into units of work."""
