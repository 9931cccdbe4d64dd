"""The `cassim` command."""
