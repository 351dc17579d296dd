"""Other tools' files, read into results and written from them. docs/formats.md lists the formats."""

from bench_ci.formats import gpt_fast, plain_csv, pytorch_v3_writer
from bench_ci.formats.dynamo_targets import read_imported_targets
from bench_ci.formats.reading import read_path

__all__ = ["WRITERS", "read_imported_targets", "read_path"]

WRITERS = {"csv": plain_csv.write, "gpt-fast": gpt_fast.write, "pytorch-v3": pytorch_v3_writer.write}
