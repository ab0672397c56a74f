"""One self-contained HTML file for a log or a run."""
