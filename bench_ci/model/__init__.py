"""The nouns that every stage shares: case, device, metric, results, target and verdict."""
