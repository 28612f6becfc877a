"""Scores an extractor against labelled conversations."""
