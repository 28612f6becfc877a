"""Turns in, proposed facts out."""
