"""Measurements of a real server over loopback. Run each as `python -m benchmarks.NAME`."""
