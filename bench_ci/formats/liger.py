"""The all_benchmark_data.csv that Liger-Kernel's benchmark scripts add their rows to."""

from pydantic import TypeAdapter

from bench_ci.formats.cells import unprotect
from bench_ci.formats.collect import Collector, device_id, given
from bench_ci.formats.interface import Format, having
from bench_ci.formats.json_file import Members, as_text
from bench_ci.formats.metrics import meaning
from bench_ci.formats.table import Table

_COLUMNS = "kernel_name kernel_provider metric_name metric_unit x_name x_value y_value_50"
_METRICS = {"speed": "latency", "memory": "peak_memory"}


def read(table: Table, collector: Collector) -> None:
    read_config = TypeAdapter(Members).validate_json
    for row in table.rows(["y_value_50"]):
        texts = {column: unprotect(cell) for column, cell in row.items()}
        run = collector.run(device_id("cuda", texts.get("gpu_name", "")), timestamp=table.date(row))
        run.software |= given({"liger": texts.get("liger_version", "")})
        config = read_config(texts.get("extra_benchmark_config_str") or "{}")
        settings = {name: as_text(value) for name, value in config.items()}
        settings[texts["x_name"]] = table.setting(row, "x_value")
        settings |= {"provider": texts["kernel_provider"], "operation": texts.get("kernel_operation_mode", "")}
        # Its megabytes are 2**20 bytes.
        unit = "MiB" if texts["metric_unit"] == "MB" else texts["metric_unit"]
        meant = meaning(_METRICS.get(texts["metric_name"].lower(), texts["metric_name"]), unit)
        collector.case(run, texts["kernel_name"], given(settings)).add(meant, table.number(row["y_value_50"]))


FORMAT = Format("liger", Table, having(_COLUMNS), read)
