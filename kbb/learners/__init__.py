"""Fitting the function classes that a basis is built from."""
