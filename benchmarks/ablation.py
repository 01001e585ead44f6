"""What each heuristic is worth: the default with one switch off, over the development problems and several logs.

A ratio above 1 means that the heuristic helps. For `optimal` it is the default's gain over the logged policy, divided
by the gain without the switch.
"""

import argparse
from dataclasses import fields, replace

import numpy as np
from scipy.stats import gmean

from benchmarks.cache import cached
from benchmarks.cases import truth_of
from benchmarks.families import DEVELOPMENT
from benchmarks.peers import timed
from benchmarks.simulation import earned, mean_return, request, simulate, state_table
from kbb import evaluation
from kbb.question import Question
from kbb.tables import read
from kbb.tuning import DEFAULT

SLOW = ("cartpole", "mountaincar", "swing")  # Gymnasium's steps, one at a time, would take most of the run


@cached
def true_value(problem, policy):
    return mean_return(problem, getattr(problem, policy), starts=20_000)


def measure(problem, log, policy, tuning):
    """The error, whether the interval holds the truth, and the seconds."""
    question = Question(gamma=problem.gamma, **request(problem, policy))
    question.options = question.options.tuned(tuning)
    model, seconds = timed(evaluation.run, log, question)
    if policy == "optimal":
        true = earned(problem, lambda x: np.array(model.predict(state_table(problem, x)).actions, int))
        logged = true_value(problem, "logged")
        error = 1 / max(true - logged, 0.01 * abs(logged))
    else:
        true, error = true_value(problem, policy), truth_of(problem, policy).error_of(model)
    covered = model.policy_value.low <= true <= model.policy_value.high
    return error, covered if problem.episode_length < log.rows else np.nan, seconds  # one path has one start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=["logged", "target", "optimal"])
    parser.add_argument("--rows", type=int, default=15_000)
    parser.add_argument("--logs", type=int, default=2)
    parser.add_argument("--switches", nargs="*", default=[field.name for field in fields(DEFAULT)])
    asked = parser.parse_args()
    print("| Question | Switched off | Error: mean, best, worst | Covered | Time |\n|" + " --- |" * 5)
    for policy in asked.policies:
        problems = {name: family(0) for name, family in DEVELOPMENT.items() if name not in SLOW}
        problems = {name: each for name, each in problems.items() if not (policy == "optimal" and each.continuous)}
        logs = [[read(simulate(each, asked.rows, seed)) for seed in range(asked.logs)] for each in problems.values()]
        default = None
        for switch in [None, *(field.name for field in fields(DEFAULT) if policy in field.metadata["questions"])]:
            if switch and switch not in asked.switches:
                continue
            tuning = replace(DEFAULT, **{switch: not getattr(DEFAULT, switch)}) if switch else DEFAULT
            cases = zip(problems.values(), logs, strict=True)
            results = np.array([[measure(problem, log, policy, tuning) for log in some] for problem, some in cases])
            default = results if default is None else default
            error, time = (gmean(results[..., part] / default[..., part], axis=1) for part in (0, 2))
            ends = (f"{error[at]:.2f} ({list(problems)[at]})" for at in (error.argmin(), error.argmax()))
            cells = f"{gmean(error):.3f}, {', '.join(ends)}", f"{np.nanmean(results[..., 1]):.0%}", f"{gmean(time):.2f}"
            print(f"| {policy} | {switch or 'nothing'} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
