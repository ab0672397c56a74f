"""Rewrite the compression prompt from the boundaries that did harm."""
