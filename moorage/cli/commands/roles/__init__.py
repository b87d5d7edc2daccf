"""The commands that start a long-running process."""
