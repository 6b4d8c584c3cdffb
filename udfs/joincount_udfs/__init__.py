"""The worker side of joincount: read shards, route their rows to partitions, and match them there."""
