"""The room of one wave, as it is debited."""
