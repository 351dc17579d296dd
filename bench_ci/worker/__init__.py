"""Runs inside the measured process, with only the standard library and torch."""
