"""The `masklight` command."""
