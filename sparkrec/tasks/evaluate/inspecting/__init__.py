"""Shows the lists of the worst users, or of given ones."""
