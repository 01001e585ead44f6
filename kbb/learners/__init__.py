"""The function classes that a basis is built from, each stored as plain arrays."""
