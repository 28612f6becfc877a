"""Extraction and judgement by a chat model."""
