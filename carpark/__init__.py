"""A paid car park: tariffs, payments, shifts, passes and capacity."""
