"""Lasting changes over time, as pure functions of timelines. docs/change-detection.md describes the method."""
