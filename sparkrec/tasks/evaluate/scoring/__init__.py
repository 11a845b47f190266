"""From lists and truth to hits, and from those to each user's scores."""
