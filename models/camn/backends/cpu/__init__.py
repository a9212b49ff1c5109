"""How a CPU runs a model: its stored graphs are rewritten in memory, each time they are loaded.

A rewrite that does not find its pattern does nothing, so any graph still runs.
"""
