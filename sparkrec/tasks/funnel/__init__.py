"""Finds which stage of a recommender, such as retrieval, filters or the ranker, loses the relevant items."""
