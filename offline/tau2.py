"""The first home of the τ²-bench suite, which programs and commands may still name."""

from .suites.tau2 import Retail, RetailEpisode

__all__ = ["Retail", "RetailEpisode"]
