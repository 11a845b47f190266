"""Job files: their keys, and reading them."""
