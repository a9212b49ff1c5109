"""Decide when work may start, by workers and estimated memory."""
