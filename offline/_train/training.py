"""The way into this room. The rest loads numpy and scikit-learn, so it is imported only when training starts."""

from collections.abc import Sequence

from pairctx.middleware import Policy
from pairctx.triggers import RiskModel

from .._log import BoundaryLog
from .judgement import Judgement
from .labelled import Labelled


def train(
    log: BoundaryLog,
    boundaries: Sequence[Labelled],
    *,
    label: str,
    mode: str,
    retain: float,
    audit: str,
    policy: Policy | None,
    ceiling: int | None,
    seed: int,
) -> tuple[RiskModel, Judgement]:
    """Return a model that predicts the label from what is known before a boundary, and how well it does so."""
    from .corpus import Corpus
    from .judge import judge
    from .same_cost import Contest

    contest = Contest.of(log, boundaries, policy, ceiling, seed)
    return judge(Corpus.of(boundaries), retain=retain, audit=audit, seed=seed, label=label, mode=mode, contest=contest)
