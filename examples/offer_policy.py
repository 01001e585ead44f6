"""Which offer policy pays best, and can it be written as a few rules? The log of the old policy can tell."""

import kbb

log = kbb.examples.subscribers(customers=4000)
roles = {
    "state": ["engagement", "tenure", "plan"],
    "action": "offer",
    "reward": "revenue",
    "terminal": "churned",
    "episode": "customer",
    "time": "month",
}

rescue = {"when": {"engagement": {"below": 0.3}}, "action": "discount"}
model = kbb.evaluate(
    log,
    gamma=0.98,
    policy={"kind": "optimal", "depth": 2},
    alternatives={
        "proposed": "columns:proposed",  # the column holds the offer that this policy would have made in each row
        "rescue": {"kind": "rules", "rules": [rescue], "otherwise": "none"},
        "never": "constant:none",
    },
    outcomes=["churned"],
    **roles,
)
print(model)

ranking = model.summary.rankings[0]
print(f"\nBest: {ranking.best}. Not shown to be worse: {', '.join(ranking.tied) or 'none'}.")
print(f"The best rules of two questions are:\n{model.summary.rules}")
