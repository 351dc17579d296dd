"""From a matrix to cases to shards."""
