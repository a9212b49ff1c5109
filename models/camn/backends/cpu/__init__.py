"""The CPU back end, which rewrites the stored graphs as they are loaded.

A rewrite that does not find its pattern does nothing, so any graph still runs.
"""
