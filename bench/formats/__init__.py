"""The parts of the format benchmark, which bench/format_benchmark.py runs."""
