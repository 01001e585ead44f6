"""Named keys, each with its scopes."""
