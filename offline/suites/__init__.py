"""Public benchmarks as suites, one to a module.

No benchmark is shipped here. Each module drives the user's own installation, and imports it only when it is used.
"""
