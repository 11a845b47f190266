"""Cuts an event log into train and test."""
