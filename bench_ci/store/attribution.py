"""Results that do not say where they come from, such as another tool's file, belong to the CI job that uploads them."""

from collections.abc import Container
from datetime import timedelta

from bench_ci.model.results import LONG_AGO, Job, Results, Revision, measured_at
from bench_ci.store.layout import tag

ONE_JOB = timedelta(hours=12)


def attributed(
    all_results: list[Results], job: Job, checkout: Revision, of_others: Container[str] = ()
) -> list[Results]:
    """Unchanged outside GitHub Actions, where the checkout need not be the code that was measured."""
    commit = checkout.commit
    if not commit or not job.run:
        return all_results
    times = [results.timestamp for results in all_results if results.timestamp and not results.revision.commit]
    is_history = bool(times) and max(times) - min(times) > timedelta(days=1)
    newest = max(map(measured_at, all_results), default=LONG_AGO)

    def attribute(results: Results) -> Results:
        if results.job.run or results.job.proposes:
            return results
        named = results.revision.commit.lower()
        # A file that grows night by night still holds the rows of earlier jobs, even at the same commit.
        is_old = newest - (results.timestamp or newest) > ONE_JOB or results.id in of_others
        if results.imported_from and not is_old and (commit.startswith(named) if named else not is_history):
            # An imported file's id comes from its content, and two jobs may well write the same numbers.
            own_id = f"{results.id}-{tag(commit, job.repository, job.run, job.name + job.leg)}"
            branch = results.revision.branch or checkout.branch
            revision = Revision(commit=commit, branch=branch, dirty=results.revision.dirty)
            return results.model_copy(update={"id": own_id, "job": job, "revision": revision})
        if job.proposes:
            return results.model_copy(update={"job": Job(event=job.event, pull_request=job.pull_request)})
        return results

    return [attribute(results) for results in all_results]
