"""Fit a risk model to replayed boundaries, and judge whether it is worth running.

This package loads numpy and scikit-learn, so `run` imports the rest of it only when it is called.
"""
