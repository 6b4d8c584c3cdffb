"""CSV: from bytes to chunks of records, to cells, to typed values."""
