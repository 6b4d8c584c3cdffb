"""Rows on their way to the partition in which they meet their matches."""
