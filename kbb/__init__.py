"""Policy evaluation from logged transitions or an MDP spec."""
