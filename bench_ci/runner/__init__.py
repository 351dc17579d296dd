"""Starts workers and has them measure in rounds."""
