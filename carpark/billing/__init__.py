"""Bills, payments, shifts, occupancy, and the decisions that depend on them."""
