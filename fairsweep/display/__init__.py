"""One table model and one way to write numbers, for the terminal, HTML, LaTeX and CSV."""
