"""Speed and memory. `make bench` runs the suite in this package. Internal."""
