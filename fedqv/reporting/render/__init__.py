"""Tables and figures, as HTML, LaTeX, Markdown, CSV and images."""
