"""The rules that keep a pod off a node or out of a member."""
