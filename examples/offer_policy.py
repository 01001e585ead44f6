"""Would a new offer policy pay? The log of the old one can tell."""

import kbb

log = kbb.examples.subscribers(customers=10_000)

# The column `proposed` holds the offer that the new policy would have made in each row.
model = kbb.evaluate(
    log,
    gamma=0.98,
    policy={"kind": "columns", "action": "proposed"},
    state=["engagement", "tenure", "plan"],
    action="offer",
    reward="revenue",
    terminal="churned",
    episode="customer",
    time="month",
)
print(model)

lift = model.summary.lift
if lift.low > 0:
    print(f"It pays: about {lift.estimate:.0f} more for each new customer.")
elif lift.high < 0:
    print(f"It does not pay: about {-lift.estimate:.0f} less for each new customer.")
else:
    print("The log cannot tell the two policies apart.")
