"""Checks outputs against the reference run in float64. docs/accuracy.md gives the rule and its reasons."""
