"""Starting, watching and stopping Flower's processes."""
