"""The worker side of joincount: read a shard, turn rows into events, route them and count."""
