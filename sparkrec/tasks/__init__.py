"""A folder for each thing that sparkrec can do, from its config to its sections of the report."""
