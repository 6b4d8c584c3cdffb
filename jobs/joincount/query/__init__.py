"""SQL to a Query. The text is parsed here, and never goes into another query."""
