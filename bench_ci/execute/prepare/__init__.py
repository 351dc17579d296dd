"""Makes a side run its own code: its packages, pinned versions, generated files and build."""
