"""An evaluation at each of several cuts, pooled over users and folds."""
