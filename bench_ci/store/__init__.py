"""Where results are kept: a folder, a bucket or a git branch. docs/guides/storage.md describes them."""
