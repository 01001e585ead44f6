"""From values to decisions: goals, limits on the best policy, comparisons, and what explains or threatens them."""
