"""A module per verb: its docstring is the help, `add_flags` declares the flags, `run` gives the exit status.

What needs PySpark is imported within `run`, so that help and checks of a job file do not wait for it.
"""
