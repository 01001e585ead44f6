"""How far to trust a fit: its interval, and the checks that become warnings."""
