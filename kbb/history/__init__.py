"""What an episode's earlier rows add to its state: whether they matter, and how they enter a fit and a prediction."""
