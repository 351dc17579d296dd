"""Flags and printing. Each command imports its use case when it runs, so that --help stays quick."""
