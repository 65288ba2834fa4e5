"""Word n-gram models: one table, and the formats that fill it."""
