"""Fitted models, and predictions from them."""
