"""The hospital: what a site does with a task, and what it lets out."""
