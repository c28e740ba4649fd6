"""Many captures on a Dask cluster. Each worker needs kerntap, and the files at the same paths."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from kerntap import _capture
from kerntap._errors import CaptureWarning, Error, require

if TYPE_CHECKING:
    import dask.dataframe
    import pandas

_REQUIREMENT = "'dask[dataframe,distributed]'"
_ADDED = ("rank", "file")


def _warn(message: str) -> None:
    """From a worker too, the warning is for the client."""
    try:
        import distributed
    except ImportError:
        warnings.warn(message, CaptureWarning, stacklevel=2)
    else:
        distributed.warn(message, CaptureWarning)


def _rows(capture: _capture.Capture, table: str, columns: Sequence[str] | None) -> pandas.DataFrame:
    pandas, pyarrow = require("pandas"), require("pyarrow")
    with capture:
        stored = pyarrow.RecordBatchReader.from_stream(capture.table(table)).schema.names
        wanted = list(dict.fromkeys([*stored, *_ADDED]) if columns is None else columns)
        read = [name for name in stored if name in wanted or name == "pid"] or stored[:1]
        frame = capture.table(table, read).to_pandas()
        known = capture.rows("SELECT pid, rank FROM processes WHERE rank IS NOT NULL")
        own = capture.rows("SELECT CAST(value AS INT) AS rank FROM meta WHERE name = 'rank'")
    if "rank" not in stored:
        ranks = {row["pid"]: row["rank"] for row in known}
        distinct = set(ranks.values()) or {row["rank"] for row in own}
        if len(distinct) > 1 and "pid" in stored:
            frame["rank"] = frame["pid"].map(ranks).astype("Int64")
        else:
            rank = distinct.pop() if len(distinct) == 1 else None
            frame["rank"] = pandas.Series(rank, index=frame.index, dtype="Int64")
    if "file" not in stored:
        frame["file"] = pandas.Series(capture.paths[0], index=frame.index, dtype="category")
    frame = frame[wanted]
    # Each file has its own categories, which Dask cannot know beforehand.
    return frame.astype(dict.fromkeys(frame.select_dtypes("category"), "string[pyarrow]"))


def _partition(
    path: str, table: str, empty: pandas.DataFrame, columns: Sequence[str] | None = None
) -> pandas.DataFrame:
    """Dask passes only the columns that the computation uses."""
    try:
        capture = _capture.Capture(path)
    except FileNotFoundError:  # so the worker does not see the client's files
        raise
    except Error as error:
        _warn(f"left out {error}")
        return empty if columns is None else empty[list(columns)]
    for message in capture.warnings:
        _warn(message)
    return _rows(capture, table, columns)


def _first_readable(paths: Sequence[str]) -> _capture.Capture:
    for path in paths[:-1]:
        with contextlib.suppress(Error):
            return _capture.Capture(path)
    return _capture.Capture(paths[-1])


def read(files: _capture.Files, table: str = "kernels") -> dask.dataframe.DataFrame:
    """A table of all the captures, one partition each, with the columns `rank` and `file` added."""
    frames = require("dask.dataframe", _REQUIREMENT)
    paths = [os.path.abspath(name) for name in _capture.captures_in(files)]
    empty = _rows(_first_readable(paths), table, None).iloc[:0].copy()
    frame: dask.dataframe.DataFrame = frames.from_map(
        _partition, paths, table=table, empty=empty, meta=empty
    )
    return frame


def ranks(files: _capture.Files, **options: Any) -> list[dict[str, Any]]:
    """`kerntap.ranks`, computed on the workers. The options go to Dask's `compute`."""
    delayed = require("dask", _REQUIREMENT).delayed
    names = _capture.captures_in(files)
    paths = [os.path.abspath(name) for name in names]  # a worker has its own current folder
    digests = [delayed(_capture.digest)(path) for path in paths]
    rows: list[dict[str, Any]] = delayed(_capture.compare)(digests).compute(**options)
    given = dict(zip(paths, names, strict=True))
    for row in rows:
        if path := row["file"]:
            row["file"] = given.get(path, path)
            row["note"] = row["note"] and row["note"].replace(path, row["file"])
    return rows
