"""The language server, the debug adapter and the command line."""
