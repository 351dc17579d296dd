"""One function for each use case: typed options in, a typed result out. The CLI and the action both call these."""
