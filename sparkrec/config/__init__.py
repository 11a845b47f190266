"""What the tasks' configs are made of, checked before Spark starts. Nothing here imports PySpark."""
