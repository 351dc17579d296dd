"""Lasting changes over time, as pure functions of timelines. docs/reference/methods.md describes the method."""
