"""Every rule that knows one language."""
