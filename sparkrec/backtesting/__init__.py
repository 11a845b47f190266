"""An evaluation at each of several cuts, pooled with users as the unit."""
