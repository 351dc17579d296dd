"""Intervals, sequential tests and change points: numbers in, numbers out."""
