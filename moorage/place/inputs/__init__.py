"""What a decision starts from: a binding's placement, demand and options, and the fleet."""
