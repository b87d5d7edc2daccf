"""Why a binding stands as it does, and what would change that."""
