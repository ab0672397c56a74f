"""The figures that the README repeats are those of the benchmarks' page."""

from support import ROOT


def figures_in(page, heading):
    """The cost and the two losses, for each row of the first table under this heading."""
    section = (ROOT / page).read_text("utf-8").partition(heading)[2]
    table = next(paragraph for paragraph in section.split("\n\n") if paragraph.startswith("|"))
    return [[cell.strip() for cell in row.split("|")[-4:-1]] for row in table.splitlines()[2:]]


def test_the_readme_repeats_rows_of_the_long_runs():
    measured = figures_in("docs/benchmarks.md", "## Long coding runs")
    without_brackets = [[cell.partition(" (")[0] for cell in row] for row in measured]
    repeated = figures_in("README.md", "## What it loses, and what it costs")
    assert repeated
    assert [row for row in repeated if row not in measured + without_brackets] == []
