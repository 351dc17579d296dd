"""What a pull request changes about its own gate."""
