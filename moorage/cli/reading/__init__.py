"""Reading what `-f` and `--members` name."""
