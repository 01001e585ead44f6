"""Error and CPU time on drawn problems, beside a tuned peer and stock XGBoost."""

import argparse

import numpy as np
from scipy.stats import gmean

from benchmarks import peers
from benchmarks.cases import log_of, truth_of
from benchmarks.families import DEVELOPMENT, KEPT_ASIDE
from benchmarks.simulation import earned, evaluate, mean_return, simulate, state_table

FAMILIES = {"development": DEVELOPMENT, "kept-aside": KEPT_ASIDE}
POLICIES = ("logged", "target", "optimal")
PEERS = {"tuned": peers.tuned, "stock": peers.stock}


def measure(problem, policy, rows, method):
    model, seconds = peers.timed(evaluate, problem, log_of(problem, rows), policy, method=method)
    if policy == "optimal":
        score = earned(problem, lambda x: np.array(model.predict(state_table(problem, x)).actions, int))
    else:
        score = truth_of(problem, policy).error_of(model)
    return peers.Result(score, seconds, method)


def gain(ours, theirs, logged):
    """Our gain over the log's return as a share of the peer's, which means nothing where the peer gains nothing."""
    return (ours - logged) / (theirs - logged) if theirs > logged else np.nan


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(problems, policy, rows, methods, rivals):
    """Print a table. Under its cases are each ratio's mean, which for errors is geometric, and its worst."""
    optimal, ratios = policy == "optimal", []
    title = "return, CPU time (ratio of gains" if optimal else "error in %, CPU time (ratio of errors"
    print(f"\n{policy}: {title} to: {', '.join(rivals) or 'no peer'})\n")
    print_row("Problem", *(f"`{method}`" for method in methods), *(f"{rival} XGBoost" for rival in rivals))
    print_row(*["---"] * (1 + len(methods) + len(rivals)))

    def figures(values):
        return ", ".join(f"{value:.2f}" for value in values)

    def cell(result, note):
        return f"{result.score:.2f}, {result.seconds:.1f} s" + (f" ({note})" if note else "")

    for problem in problems:
        if optimal and problem.continuous:
            continue
        ours = [measure(problem, policy, rows, method) for method in methods]
        theirs = [PEERS[rival](problem, policy, rows) for rival in rivals]
        logged = mean_return(problem, problem.logged, starts=500) if optimal else None
        ratios.append(
            [[gain(a.score, b.score, logged) if optimal else a.score / b.score for b in theirs] for a in ours]
        )
        print_row(
            f"{problem} (logged: {logged:.2f})" if optimal else str(problem),
            *map(cell, ours, map(figures, ratios[-1])),
            *(cell(result, result.name) for result in theirs),
        )
    if ratios and rivals:
        for name, summary in zip(
            ("Mean", "Worst"), (np.nanmean, np.nanmin) if optimal else (gmean, np.max), strict=True
        ):
            print_row(name, *map(figures, summary(ratios, axis=0)), *[""] * len(rivals))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="?", choices=FAMILIES, default="development")
    parser.add_argument("policy", nargs="?", choices=POLICIES, help="by default, each in turn")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--methods", nargs="+", choices=("kbb", "lstd", "brm", "fvi"), default=["kbb"])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="name none to run none")
    parser.add_argument("--only", nargs="+", metavar="FAMILY", help="by default, all of them")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="each draws a problem from every family")
    asked = parser.parse_args(arguments)
    families = FAMILIES[asked.families]
    if unknown := set(asked.only or ()) - set(families):
        parser.error(f"{', '.join(sorted(unknown))}: not among the {asked.families} families, {', '.join(families)}")
    problems = [families[name](seed) for name in asked.only or families for seed in asked.seeds]
    evaluate(first := DEVELOPMENT["hotel"](), simulate(first, 500, seed=0))  # imports are not the fit's time
    for policy in [asked.policy] if asked.policy else POLICIES:
        compare(problems, policy, asked.rows, asked.methods, asked.peers)


if __name__ == "__main__":
    main()
