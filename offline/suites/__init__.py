"""Public benchmarks as suites. Each module drives the user's own installation of one."""
