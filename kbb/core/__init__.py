"""What every layer shares: transitions, sums along episodes, results, and finite Markov chains."""
