"""Makes the inputs ready to score: requests, train, baselines, exclusions, segments and the catalogue."""
