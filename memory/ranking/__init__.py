"""Which memories answer a query, and how they are shown."""
