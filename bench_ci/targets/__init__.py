"""Reading, matching and updating targets."""
