from kbb import mdp
from kbb.question import Question


def tabular(*rows, **more):
    """A spec from (state, action, next state, probability, reward) rows, to which `terminal` may be added."""
    names = ["state", "action", "next_state", "probability", "reward", "terminal"]
    return {"kind": "tabular", **dict(zip(names, map(list, zip(*rows, strict=True)), strict=False)), **more}


def solve(spec, gamma, method="exact", policy=None, seed=0, **options):
    source = mdp.build(spec) if isinstance(spec, dict) else spec
    policy = {"kind": policy} if isinstance(policy, str) else policy
    return mdp.solve(source, Question(gamma=gamma, method=method, policy=policy, options=options, seed=seed))


def predict(model, states, *include):
    return model.predict([{"state": state} for state in states], include)


def values(model, states):
    return predict(model, states).values
