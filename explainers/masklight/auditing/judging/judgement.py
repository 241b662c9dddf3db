"""Runs every check on an audit's figures."""

import functools
from collections import defaultdict
from dataclasses import replace

import numpy as np

from masklight.auditing.judging import clutter
from masklight.auditing.judging.advice import cause_kind
from masklight.auditing.judging.checks import SWAP, Check
from masklight.auditing.judging.gate import Gate, limit_checks
from masklight.auditing.judging.swap import MOST_PULL, doubt_of_composites, swap_checks
from masklight.auditing.judging.tally import Tally


class Judgement:
    def __init__(self, tally: Tally, gate: Gate) -> None:
        self._tally, self._most_pull, everyone = tally, gate.max.get("pull", MOST_PULL), np.zeros_like(tally.classes)
        self.images = {index: count for index, count in enumerate(np.bincount(tally.classes).tolist()) if count}
        self.overall, self.by_class = tally.table.means(everyone)[0], tally.table.means(tally.classes)
        self.pulls = {tally.names[index]: pull for _, index, pull in tally.composites.pulls(everyone)}

        self._tests = self._shortcut_checks()
        self.checks = [*self._tests, *limit_checks(gate, None, self.overall, tally.interval)]
        for index in self.images:
            interval = functools.partial(tally.interval, of_class=index)
            self.checks += limit_checks(gate.each_class, tally.names[index], self.by_class[index], interval)
        self.findings = [check for check in self.checks if check.status == "fail"]

        flagged, examples = {check.label for check in self._tests if check.status == "fail"}, defaultdict(list)
        for cause in tally.causes.values():
            examples[tally.names[cause.became]].append(cause)
        self.causes = {name: cause_kind(examples[name]) for name in tally.names if name in flagged}

    def cause_of(self, check: Check) -> str | None:
        return self.causes.get(check.label or "") if check.is_of_a_shortcut else None

    def reliance(self, index: int | None) -> clutter.Verdict:
        """The clutter test's verdict on a class, or on all. A pull over the limit overrules its "no"."""
        kappa = self._tally.clutter_verdicts[index]
        own = [check for check in self._tests if index is None or check.label == self._tally.names[index]]
        if any(check.status == "fail" for check in own):
            return replace(kappa, relies_on_clutter=True, inconclusive_because=None)
        for check in own:
            if check.test == SWAP and (check.effect or 0) > self._most_pull:
                return replace(kappa, relies_on_clutter=None, inconclusive_because=f"for {check.label}, {check.reason}")
        return kappa

    def _shortcut_checks(self) -> list[Check]:
        names = self._tally.names
        if doubt := doubt_of_composites(self.overall):
            checks = [Check(SWAP, None, "inconclusive", doubt)]
        else:
            images = {names[index]: count for index, count in self.images.items()}
            checks = swap_checks(
                self.pulls, images, {names[truth] for truth, _ in self._tally.answers}, self._most_pull
            )
        for index, kappa in self._tally.clutter_verdicts.items():
            if index is not None and kappa.relies_on_clutter:
                checks.append(clutter.as_check(kappa, names[index]))
        together = clutter.as_check(self._tally.clutter_verdicts[None], None)
        # One class's shortcut also raises the agreement over all images, which then says nothing more.
        is_slight = not together.interval or together.interval[0] <= clutter.OF_MANY_CLASSES
        is_explained = together.status != "pass" and is_slight and any(check.status == "fail" for check in checks)
        return checks if is_explained else [together, *checks]
