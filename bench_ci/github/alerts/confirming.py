"""Compares and bisects one runner's candidates."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from bench_ci.commands.confirming import Confirming, needs_bisecting, needs_comparing
from bench_ci.github.alerts.worklist import Worklist
from bench_ci.github.inputs import Inputs
from bench_ci.measure.request import Request
from bench_ci.model.alert import Change
from bench_ci.model.answer import Answer
from bench_ci.report.terminal import print_report
from bench_ci.util.progress import say


class ConfirmingJob:
    def __init__(self, worklist: Worklist, inputs: Inputs, parse_request: Callable[[list[str]], Request]) -> None:
        def request() -> Request:
            parsed = parse_request([*inputs.arguments.rest, "--", inputs.required("matrix")])
            parsed.runner = inputs["runner"] or parsed.runner
            return parsed

        self.candidates = worklist.candidates
        self.confirmations = [one for one in worklist.confirmations if one.runner == inputs["runner"]]
        self.answers: dict[int, Answer] = {}
        self.confirming = Confirming(
            request,
            inputs.arguments.limits,
            Path(inputs.required("results")),
            worklist.time,
            say,
            lambda report: print_report(report, sys.stdout),
            shared="the code may come from the artifact, which both sides share" * bool(inputs["artifact"]),
        )

    def run(self, bisecting: bool) -> Iterator[dict[int, Answer]]:
        """The answers so far, after each command. Bisections come last, so that a timeout costs only them."""
        yield from self._each_range(needs_comparing, self.confirming.compare)
        if bisecting:
            yield from self._each_range(needs_bisecting, self.confirming.bisect)

    def _each_range(
        self, needs: Callable[[Change], bool], ask: Callable[[list[Change]], list[Answer]]
    ) -> Iterator[dict[int, Answer]]:
        for confirmation in self.confirmations:
            due = {n: self.candidates[n] for n in confirmation.candidates if needs(self.candidates[n].change)}
            answers = ask([one.change for one in due.values()]) if due else []
            for (number, candidate), answer in zip(due.items(), answers, strict=True):
                candidate.take(answer)
                self.answers[number] = answer
            yield self.answers
