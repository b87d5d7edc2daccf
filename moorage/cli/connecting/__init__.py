"""The parts of `moorage connect`."""
