"""Makes opened inputs ready to score: splits, train, baselines, exclusions, segments and the catalogue."""
