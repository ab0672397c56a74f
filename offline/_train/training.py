"""The way into this room. The rest loads numpy and scikit-learn, so it is imported only when training starts."""

from collections.abc import Sequence

from pairctx.triggers import RiskModel

from .._replay import Effect
from .judgement import Judgement


def train(
    effects: Sequence[Effect], *, label: str, retain: float, audit: str, seed: int
) -> tuple[RiskModel, Judgement]:
    """Return a model that predicts the label from what is known before a boundary, and how well it does so."""
    from .corpus import Corpus
    from .judge import judge

    corpus = Corpus.of(effects, label)
    return judge(corpus, retain=retain, audit=audit, seed=seed, label=label, mode=effects[0].mode)
