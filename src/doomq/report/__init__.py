"""Statistics, figures and the page. Imports neither torch nor vizdoom."""
