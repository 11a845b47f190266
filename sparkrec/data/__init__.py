"""From what users have (tables, files, DataFrames) to rows with fixed names and types."""
