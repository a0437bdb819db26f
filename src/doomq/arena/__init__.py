"""People and opponents: a person at the keyboard, agents against each other, and tournaments."""
