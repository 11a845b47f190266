"""Reads paths: Delta, Parquet and ORC, and text files as people save them."""
