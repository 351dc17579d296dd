"""From a store's history to GitHub issues. docs/alerts.md gives the rules."""
