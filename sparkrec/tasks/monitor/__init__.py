"""Checks lists before they are served, when there is no truth yet."""
