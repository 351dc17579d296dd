"""Checks outputs against the reference run in float64. docs/reference/methods.md gives the rule and its reasons."""
