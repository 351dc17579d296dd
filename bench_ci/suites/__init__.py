"""Built-in benchmarks, written against the public API."""
