"""What will each customer spend in the next year? A forecast from a shop's orders."""

import pyarrow as pa

import kbb

orders = kbb.examples.orders(customers=5000)  # a row for each order: customer, date, amount and channel

model = kbb.evaluate(
    orders,
    gamma=1,
    horizon=52,
    layout="events",
    period="7d",
    episode="customer",
    time="date",
    reward="amount",
    state=["channel"],
)
print(model)

forecast = pa.Table.from_batches(model.score(orders, rows="latest"))
print(f"Today's {len(forecast):,} customers will spend {forecast['value'].to_numpy().sum():,.0f}. The best of them:")
for row in forecast.sort_by([("value", "descending")]).slice(0, 3).to_pylist():
    print(f"  customer {row['customer']}: {row['value']:,.0f} (standard error {row['std_error']:,.0f})")
