"""Bytes to typed batches. Every engine reads every shard through `reader.Reader`."""
