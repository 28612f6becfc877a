"""Reads format 1, in which a decision was written to the store before it was carried out."""
