"""When should a machine be repaired? An MDP spec, solved exactly and by sampling."""

import kbb

entries = [
    # state, action, next state, probability, reward
    ("good", "run", "good", 0.8, 10),
    ("good", "run", "worn", 0.2, 10),
    ("worn", "run", "worn", 0.6, 6),
    ("worn", "run", "broken", 0.4, 6),
    ("worn", "repair", "good", 1.0, -5),
    ("broken", "repair", "good", 1.0, -40),
]
fields = ["state", "action", "next_state", "probability", "reward"]
spec = {"kind": "tabular", "start": "good", **dict(zip(fields, zip(*entries, strict=True), strict=True))}

exact = kbb.evaluate(spec, gamma=0.95, policy="optimal", method="exact")
states = ["good", "worn", "broken"]
best = exact.predict([{"state": state} for state in states])
for state, action, value in zip(states, best.actions, best.values, strict=True):
    print(f"{state}: {action}, worth {value:.2f}")

# The same policy again, from sampled transitions alone.
sampled = kbb.evaluate(spec, gamma=0.95, policy=exact, options={"samples": 5000})
print(sampled)
print(f"Relative error against the exact values: {sampled.history[-1].true_error:.2%}")
