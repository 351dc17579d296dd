"""Errors, git, scratch folders, files and YAML. Nothing here knows of benchmarks."""
