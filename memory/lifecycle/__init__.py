"""How a memory is born, fades, hardens and is evicted."""
