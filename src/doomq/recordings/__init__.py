"""Episodes that a person or an agent played, kept so that any other agent can learn from them."""
