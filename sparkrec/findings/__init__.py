"""What a run found: the rows of each table, and the counts behind them. Nothing here imports PySpark."""
