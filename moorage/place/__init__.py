"""Which clusters a binding goes to, and with how many replicas."""
