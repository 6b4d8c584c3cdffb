"""What a CSV column holds, from how its cells are spelled and how the query uses it; or a refusal."""
