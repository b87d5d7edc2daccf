"""What the scheduler reads and writes in each of its cycles."""
