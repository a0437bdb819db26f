"""The aid `sight`: a small network that tells from the screen alone how near things are, and what they are."""
