"""Adapt on a log's own record, by writing its summaries again and replaying them on tape."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from pairctx.middleware import Policy

from .._episodes import Difference
from .._errors import Stopped
from .._jobs import Lab
from .._replay import ROUNDS, Case, Effect, Replay, Tape, cases_of, draw, verify
from .adaptation import Adaptation, TapeEvaluation
from .grounds import SELECTION_TASKS, Trial, shaped_by_prompt
from .holding_out import split_cases
from .recompression import Options, recompressed

_HARM_DIGITS = 9


@dataclass
class TapeGround:
    """Some of the log's tasks are held out. As with a suite, they only ever test the winner."""

    lab: Lab
    replayer: Tape
    options: Options
    learning: list[Case]
    held_out: list[Case]
    for_selection: list[Case] = field(default_factory=list)
    """The boundaries of the threads that had the most harm. `verify` sets them."""

    @classmethod
    def of(cls, lab: Lab, replayer: Tape, options: Options, seed: int) -> "TapeGround":
        cases = shaped_by_prompt(cases_of(lab.log.boundaries()))
        return cls(lab, replayer, options, *split_cases(cases, seed))

    def collect(self, start: Policy) -> list[Case]:
        return self.learning

    def verify(self, cases: Sequence[Case], schedule: str, seed: int) -> Replay:
        verified = verify(self.lab, self.replayer, cases, schedule, seed)
        harms = Counter(effect.case.boundary.thread for effect in verified.harmful)
        threads = {thread for thread, _ in harms.most_common(SELECTION_TASKS)}
        self.for_selection = [case for case in cases if case.boundary.thread in threads]
        return verified

    def try_out(self, policies: Sequence[Policy]) -> list[Trial]:
        """The least harm wins."""
        trials = []
        for effects in self._effects("select", policies, self.for_selection):
            figures = _figures(effects)
            trials.append(Trial(rank=(figures["harm"],), figures=figures))
        return trials

    def evaluate(self, start: Policy, winner: Policy, result: Adaptation) -> None:
        if not self.held_out:
            return
        before, after = self._effects("evaluate", [start, winner], self.held_out)
        gaps = defaultdict(list)
        for old, new in zip(before, after, strict=True):
            gaps[old.case.boundary.thread].append(_harm(new) - _harm(old))  # each task has one thread here
        harm = Difference.of([fmean(of_a_task) for of_a_task in gaps.values()])
        result.tape_evaluation = TapeEvaluation(
            tasks=len(gaps), start=_figures(before), winner=_figures(after), harm=harm
        )
        result.proven = harm.mean < 0 and not harm.is_noise

    def _effects(self, phase: str, policies: Sequence[Policy], cases: Sequence[Case]) -> list[list[Effect]]:
        """Replay the boundaries under each policy, against PRE draws that they share.

        Only those count that every policy could replay in full, so that an outage favours none.
        """
        replays = []
        common = [case.boundary.id for case in cases]
        for policy in policies:
            rewritten = recompressed(self.lab, phase, policy, self.options, cases)
            effects = draw(self.lab, phase, self.replayer, rewritten, ROUNDS)
            complete = {effect.case.boundary.id: effect for effect in effects if len(effect.pairs) == ROUNDS}
            common = [boundary for boundary in common if boundary in complete]
            replays.append(complete)
        if not common:
            raise Stopped(f"no boundary could be replayed under every prompt, to {phase} them; run again to resume")
        return [[complete[boundary] for boundary in common] for complete in replays]


def _harm(effect: Effect) -> float:
    """A needless question or a wrong write counts as one wasted action. Otherwise giving up would win."""
    return (effect.short() or 0) + (effect.asked or 0) + (effect.wrote_otherwise or 0)


def _figures(effects: Sequence[Effect]) -> dict[str, float]:
    return {
        "boundaries": len(effects),
        "harm": round(fmean(map(_harm, effects)), _HARM_DIGITS),
        "dU3": fmean(effect.short() or 0 for effect in effects),
        "asked": fmean(effect.asked or 0 for effect in effects),
        "wrote_otherwise": fmean(effect.wrote_otherwise or 0 for effect in effects),
        "turned_to_user": fmean(effect.turned_to_user or 0 for effect in effects),
        "cut_short_pre": fmean(effect.cut_short("pre") or 0 for effect in effects),
        "cut_short_post": fmean(effect.cut_short("post") or 0 for effect in effects),
    }
