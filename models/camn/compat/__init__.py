"""Backward compatibility for programs written for earlier releases. New code does not use it."""
