"""The `fcpfl` command: one module per subcommand."""
