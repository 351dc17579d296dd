"""Other tools' files, read into results and written from them. docs/formats.md describes each format."""

from bench_ci.formats.reading import read_path

__all__ = ["read_path"]
