"""Reads an evaluation's inputs, and brings the lists and the truth to one shape so that they can be joined."""
