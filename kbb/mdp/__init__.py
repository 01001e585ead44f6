"""MDP specs: building them, solving them exactly, and sampling them."""
