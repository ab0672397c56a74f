from support import pairctx


def test_a_report_of_a_log_before_and_after_replay(production, tmp_path):
    pairctx("report", "--log", production, "--out", tmp_path / "report.html")
    assert "No boundary has been replayed" in (tmp_path / "report.html").read_text()
    assert "harmful" in pairctx("replay", "--log", production, "--suite", "support.suites:Painting").stdout
    pairctx("report", production, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Hazard H" in page and "Burden B" in page and "Paint room a0" in page and "Paint room a5" not in page
