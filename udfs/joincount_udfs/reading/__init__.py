"""The one input layer: every engine reads every shard through `reader.Reader`."""
