"""Other tools' files, read into results and written from them. docs/reference/formats.md lists the formats."""
