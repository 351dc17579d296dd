"""Other tools' files, read into results and written from them. docs/formats.md lists the formats."""
