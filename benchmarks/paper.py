"""Figures 3 to 7 of Xia and Wainwright, "Krylov-Bellman boosting" (2023), redrawn: `python -m benchmarks.paper`.

Writes docs/images/paper-FAMILY.png. The textbook methods draw 50,000 new transitions in every round. The default
method, drawn as a level line, sees 50,000 in all.
"""

from pathlib import Path

from matplotlib.figure import Figure

from kbb import mdp
from kbb.models.plots import COLOURS
from kbb.question import Question

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
FAMILIES = {
    "random_tabular": "Figure 3: random transitions",
    "circle": "Figure 4: a walk on a circle",
    "lqr": "Figure 5: a linear quadratic regulator",
    "nonlinear": "Figure 6: a nonlinear system",
    "arch": "Figure 7: ARCH",
}
GAMMAS = (0.9, 0.99)
ROUNDS, COMPARED_ROUND = 25, 10
CURVES = {
    "Textbook KBB": ("kbb", {"textbook": True, "rounds": ROUNDS}),
    "Textbook FVI": ("fvi", {"textbook": True, "rounds": ROUNDS}),
    "Value iteration": ("vi", {"rounds": ROUNDS}),
}


def true_errors(source, gamma, method, options):
    return [row.true_error for row in mdp.solve(source, Question(gamma=gamma, method=method, options=options)).history]


def draw(axes, gamma, curves, default):
    for (name, errors), colour, line in zip(curves.items(), COLOURS, ("-", "-", "--"), strict=False):
        axes.semilogy(range(len(errors) + 1), [1, *errors], line, color=colour, label=name)
    axes.axhline(default, color=COLOURS[3], linestyle=":", label="Default kbb, one sample")
    axes.set(title=f"gamma {gamma}", xlabel="Round", xlim=(0, ROUNDS))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def redraw(kind):
    source = mdp.build({"kind": kind})
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    panels = figure.subplots(1, len(GAMMAS), sharey=True)
    for axes, gamma in zip(panels, GAMMAS, strict=True):
        curves = {name: true_errors(source, gamma, *run) for name, run in CURVES.items()}
        default = true_errors(source, gamma, "kbb", {})[-1]
        draw(axes, gamma, curves, default)
        boosted, fitted, iterated = (errors[COMPARED_ROUND - 1] for errors in curves.values())
        cells = f"{boosted:.2%} | {fitted:.2%} | {iterated:.2%} | {fitted / boosted:.1f} | {default:.2%}"
        print(f"| `{kind}` | {gamma} | {cells} |", flush=True)
    panels[0].set_ylabel("True error")
    figure.suptitle(FAMILIES[kind])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(IMAGES / f"paper-{kind}.png", dpi=110)


if __name__ == "__main__":
    print(f"True error after {COMPARED_ROUND} rounds, and of the default method when it stops.\n")
    print(f"| Family | gamma | {' | '.join(CURVES)} | FVI over KBB | Default kbb |\n" + "| --- " * 7 + "|")
    for family in FAMILIES:
        redraw(family)
