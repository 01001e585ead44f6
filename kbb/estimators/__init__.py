"""From transitions to a value function. `fitted` and `finite` are the ways in."""
