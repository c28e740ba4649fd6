"""Prints Holistic Trace Analysis's busy and idle microseconds for a trace, and its own seconds."""

import importlib
import sys
import time

analysis = importlib.import_module("hta.trace_analysis")  # from an environment of its own
started = time.perf_counter()
trace = analysis.TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir="/")
row = trace.get_temporal_breakdown(visualize=False).iloc[0]
idle_us = row["idle_time(us)"]
print(row["kernel_time(us)"] - idle_us, idle_us, time.perf_counter() - started)
