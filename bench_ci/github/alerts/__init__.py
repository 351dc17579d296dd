"""From a store's history to GitHub issues. docs/guides/history.md gives the rules."""
