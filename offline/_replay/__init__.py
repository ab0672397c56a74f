"""Run the agent on from logged boundaries, with the summary and without, and measure the difference."""
