"""Files, cores and cancellation: what the other packages need from the machine."""
