"""The state of all bindings, and the rules between them."""
