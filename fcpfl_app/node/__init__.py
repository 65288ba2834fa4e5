"""A hospital's node, which runs only the code that the hospital installed."""
