"""Timers, memory, profiles and probes."""
