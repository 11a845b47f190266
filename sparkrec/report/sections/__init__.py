"""The tables that the terminal, a notebook, Markdown and the HTML page all show."""
