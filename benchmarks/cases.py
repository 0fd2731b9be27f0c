"""The unit of work of a section, and cases that repeat a seeded experiment."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from statistics import fmean, median

from joblib import Parallel, delayed

from first_py._api.warm_up import compile_kernels


@dataclass(frozen=True)
class Settings:
    quick: bool = False
    max_draws: int | None = None
    worker_count: int = -1  # for the draws of an experiment; timings use one core

    def limit_draws(self, draw_count):
        """Return `draw_count`, capped at `max_draws`, or by default at 1 in quick mode."""
        return min(draw_count, self.max_draws or (1 if self.quick else draw_count))


@dataclass(frozen=True)
class Case:
    """One problem. `run(methods, settings)` returns a JSON record for each requested method."""

    methods: Collection[str]
    run: Callable[[list[str], Settings], dict[str, dict]]


def make_case(methods, measure):
    """Return a case whose record for each of `methods` is `measure(method, settings)`."""
    return Case(
        methods,
        lambda requested, settings: {method: measure(method, settings) for method in requested},
    )


def make_repeated_case(experiment, draw_counts, summarize):
    """Return a case that runs `experiment(method, seed)` for `draw_counts[method]` seeds.

    A method's record is `summarize(outcomes)`. Worker processes receive `experiment` by pickle.
    """

    def measure(method, settings):
        seeds = range(settings.limit_draws(draw_counts[method]))
        compile_kernels()  # Workers then read Numba's cache, and do not race to write it.
        parallel = Parallel(n_jobs=1 if settings.quick else settings.worker_count)
        outcomes = parallel(delayed(experiment)(method, seed) for seed in seeds)
        return {"draws": len(outcomes), **summarize(outcomes)}

    return make_case(draw_counts, measure)


def sum_outcomes(outcomes):
    """Return the sum of each field over `outcomes`."""
    return {key: sum(outcome[key] for outcome in outcomes) for key in outcomes[0]}


def average_outcomes(outcomes):
    """Return the mean of each field over `outcomes`, and the median of "seconds"."""
    record = {key: fmean(outcome[key] for outcome in outcomes) for key in outcomes[0]}
    if "seconds" in record:
        # The median excludes the draws that paid for an import or a compilation.
        record["seconds"] = median(outcome["seconds"] for outcome in outcomes)
    return record
