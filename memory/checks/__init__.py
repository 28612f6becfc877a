"""What a proposed fact must pass before it is stored."""
