"""Settles which of an evaluation's columns has which role, and gives lists and truth fixed names and types."""
