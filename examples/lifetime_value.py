"""What is a customer worth? Lifetime value from a monthly log."""

import kbb

log = kbb.examples.subscribers(customers=10_000)  # or a pandas, polars or Arrow table, or a file's path

model = kbb.evaluate(
    log,
    gamma=0.98,
    state=["engagement", "tenure", "plan"],
    reward="revenue",
    terminal="churned",
    episode="customer",
    time="month",
)
print(model)

customers = [
    {"engagement": 0.2, "tenure": 1, "plan": "basic"},
    {"engagement": 0.8, "tenure": 1, "plan": "basic"},
    {"engagement": 0.8, "tenure": 12, "plan": "premium"},
]
answer = model.predict(customers, include=["std_errors"])
for customer, value, error in zip(customers, answer.values, answer.std_errors, strict=True):
    print(f"{customer} is worth {value:.0f} (standard error {error:.0f})")
