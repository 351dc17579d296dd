"""Verdicts, as pure functions of records."""
