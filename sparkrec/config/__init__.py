"""What a user asks for, checked before Spark starts. Nothing here imports PySpark."""
