"""Results, laid out for people: as text, as Markdown and as an HTML page."""
