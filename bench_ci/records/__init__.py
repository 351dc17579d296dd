"""The nouns that every stage shares, and the files that hold them."""
