"""Sessions, caching, paths, and helpers for SQL and Delta."""
