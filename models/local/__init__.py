"""Extraction and judgement without an LLM."""
