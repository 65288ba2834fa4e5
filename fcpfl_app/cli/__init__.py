"""The `fcpfl` command: one module per subcommand, and the launcher."""
