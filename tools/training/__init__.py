"""Trains the local extractor's networks, and the multilingual map, from the examples beside this file."""
