"""Everything that a model stores and serves, as plain arrays. Nothing here needs XGBoost."""
