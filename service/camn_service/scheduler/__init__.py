"""Admission control: work starts when a worker is free and its estimated memory fits."""
