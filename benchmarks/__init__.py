"""Speed and memory goals, as ratios within one run. Run `python -m benchmarks [SUITE...]`."""
