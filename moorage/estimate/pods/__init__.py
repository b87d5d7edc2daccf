"""What a pod asks for: its size, shape and admission."""
