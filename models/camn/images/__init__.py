"""Bytes to pictures and label maps, and label maps to pictures."""
