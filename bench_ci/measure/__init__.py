"""What to ask of workers, and when to stop."""
