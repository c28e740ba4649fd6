"""Reads each format as its users would, and sums each counter over each kernel.

A workload with no counters sums each kernel's time instead, under the counter None.
"""

import json
import sqlite3
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.csv

VALUE_PREFIX = "value:"  # of a baseline's wide column, before the instance and the counter

Totals = list[tuple[str | None, str | None, float | None]]  # the same key may come again

DURATIONS = "SELECT name, NULL, sum(end_ns - start_ns) FROM rows_ GROUP BY 1"
LONG = "SELECT kernel, name, sum(value) FROM rows_ GROUP BY 1, 2"
DISPATCH_COLUMNS = 6  # of kerntap's wide table, before its counters


def _open(path: Path) -> list[str]:
    """Makes the file DuckDB's view `rows_`, and returns its columns."""
    quoted = str(path).replace("'", "''")
    if path.suffix == ".feather":
        file = pa.ipc.open_file(pa.memory_map(str(path)))
        batches = (file.get_batch(i) for i in range(file.num_record_batches))
        duckdb.register("rows_", pa.RecordBatchReader.from_batches(file.schema, batches))
        return list(file.schema.names)
    source = (
        f"read_csv('{quoted}', header = true, delim = ',', quote = '\"', all_varchar = true)"
        if path.suffix == ".csv"
        else f"read_parquet('{quoted}')"
    )
    duckdb.execute(f"CREATE OR REPLACE VIEW rows_ AS FROM {source}")
    return [row[0] for row in duckdb.execute("DESCRIBE rows_").fetchall()]


def _ask(sql: str) -> list[Any]:
    return list(duckdb.execute(sql).fetchall())


def _wide(kernel: str, counters: dict[str, str]) -> Totals:
    """`counters` gives the counter of each column."""
    sums = ", ".join('sum("{}"::DOUBLE)'.format(name.replace('"', '""')) for name in counters)
    return [
        (row[0], counter, total)
        for row in _ask(f"SELECT {kernel}, {sums} FROM rows_ GROUP BY 1")
        for counter, total in zip(counters.values(), row[1:], strict=True)
    ]


def tables(folder: Path) -> Totals:
    """Parquet or Feather."""
    files = {path.stem: path for path in folder.iterdir()}
    if "counters_wide" in files:
        columns = _open(files["counters_wide"])[DISPATCH_COLUMNS:]
        return _wide("kernel", {name: name for name in columns})
    if path := files.get("counters") or files.get("counter_instances"):
        _open(path)
        return _ask(LONG)
    values = [name for name in _open(files["kernels"]) if name.startswith(VALUE_PREFIX)]
    if values:
        return _wide("name", {name: name.split(":", 2)[2] for name in values})
    return _ask(DURATIONS)


def csv(folder: Path) -> Totals:
    if (folder / "pmc_perf.csv").exists():
        columns = _open(folder / "pmc_perf.csv")
        counters = columns[columns.index("End_Timestamp") + 1 :]
        return _wide("Kernel_Name", {name: name for name in counters})
    if (folder / "counter_collection.csv").exists():
        _open(folder / "counter_collection.csv")
        counter, value = "Counter_Name", "Counter_Value::DOUBLE"
    else:
        _open(folder / "kernel_trace.csv")
        counter, value = "NULL", "End_Timestamp::BIGINT - Start_Timestamp::BIGINT"
    return _ask(f"SELECT Kernel_Name, {counter}, sum({value}) FROM rows_ GROUP BY 1, 2")


def rocpd(path: Path) -> Totals:
    database = sqlite3.connect(path)
    totals = database.execute(
        """SELECT s.display_name, i.name, total FROM (
            SELECT kernel_id, pmc_id, sum(value) AS total
            FROM rocpd_pmc_event JOIN rocpd_kernel_dispatch USING (event_id) GROUP BY 1, 2)
        JOIN rocpd_info_kernel_symbol s ON s.id = kernel_id
        JOIN rocpd_info_pmc i ON i.id = pmc_id"""
    ).fetchall()
    return (
        totals
        or database.execute("SELECT name, NULL, sum(duration) FROM kernels GROUP BY 1").fetchall()
    )


def rocksdb(path: Path) -> Totals:
    """Through RocksDB's own `ldb`, whose lines are nearly CSV."""

    def ldb(*words: str) -> list[str]:
        return ["ldb", f"--db={path}", *words]

    def output(*words: str) -> str:
        return subprocess.run(ldb(*words), capture_output=True, text=True, check=False).stdout

    table, header = next(
        (name, found)
        for name in ("counter_instances", "counters", "kernels")
        if (found := output("get", f"{name}/columns")).startswith("{")
    )
    lines = output("--value_hex", "--from=text/", "--to=text0", "scan").splitlines()
    pairs = (line.removeprefix("text/").split(" : 0x") for line in lines)
    texts = {int(number): bytes.fromhex(text).decode() for number, text in pairs}

    types = {"name": pa.int64(), "start_ns": pa.int64(), "end_ns": pa.int64()}
    if table != "kernels":
        types = {"name": pa.int64(), "kernel": pa.int64(), "value": pa.float64()}
    scan = ldb(f"--from={table}/", f"--to={table}/columns", "scan")
    with subprocess.Popen(scan, stdout=subprocess.PIPE) as process:
        reader = pyarrow.csv.open_csv(
            process.stdout,
            pyarrow.csv.ReadOptions(column_names=list(json.loads(header))),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=types, include_columns=list(types)
            ),
        )
        duckdb.register("rows_", reader)
        totals = _ask(DURATIONS if table == "kernels" else LONG)
    return [(texts.get(kernel), texts.get(name), total) for kernel, name, total in totals]


READERS: dict[str, Callable[[Path], Totals]] = {
    "csv": csv,
    "rocpd": rocpd,
    "rocksdb": rocksdb,
    "parquet": tables,
    "feather": tables,
}
