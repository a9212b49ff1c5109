"""A server under load and under faults, on loopback. Linux only."""
