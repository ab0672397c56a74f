import json

from support import pairctx


def test_a_dry_run_spends_and_writes_nothing(tmp_path, provider):
    (tmp_path / "policy.toml").write_text('[trigger]\nkind = "budget"\ntokens = 600\n')
    command = [
        "adapt",
        "--policy",
        tmp_path / "policy.toml",
        "--out",
        tmp_path / "out",
        "--model",
        "openai:m",
        "--dry-run",
    ]
    estimate = json.loads(
        pairctx(*command, "--suite", "support.suites:Painting", "--json", env=provider.environment).stdout
    )
    assert list(estimate["tokens"]) == ["collect", "verify", "adapt", "select", "evaluate"]
    assert provider.bodies == [] and not (tmp_path / "out").exists()
    assert "cannot load the suite" in pairctx(*command, "--suite", "gone:suite", fails=True).stderr
