"""Read kerntap's captures, and mark and steer the program that is being recorded.

with kerntap.range("step"): ...
kerntap.open("kerntap.ktap").kernels.to_polars()
"""

from kerntap import dask as dask  # not in __all__, where it would hide Dask itself
from kerntap._annotate import mark, pause, range, replay, resume
from kerntap._capture import Capture, Finding, Table, open, ranks
from kerntap._errors import CaptureWarning, Error
from kerntap._native import version as __version__

__all__ = [
    "Capture",
    "CaptureWarning",
    "Error",
    "Finding",
    "Table",
    "__version__",
    "mark",
    "open",
    "pause",
    "range",
    "ranks",
    "replay",
    "resume",
]
