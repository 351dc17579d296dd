"""Lasting changes over time, as pure functions of timelines. docs/history.md describes the method."""
