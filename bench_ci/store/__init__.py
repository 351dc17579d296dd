"""Where results are kept: a folder, a bucket or a git branch. docs/storage.md describes them."""
