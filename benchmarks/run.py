"""Runs every benchmark, or those named, and writes results/. See docs/performance.md."""

import argparse
from importlib import import_module

BENCHMARKS = [
    "forest",
    "binned_fits",
    "cross_calibration",
    "counterfactuals",
    "shap_values",
    "agency",
    "whole_runs",
    "incremental_runs",
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    for name in parser.parse_args().names or BENCHMARKS:
        import_module(name).main()
