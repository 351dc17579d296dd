"""A small git repository with known slowdowns, for measuring bench-ci and its peers."""
