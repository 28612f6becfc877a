"""Queries in, ranked context out."""
