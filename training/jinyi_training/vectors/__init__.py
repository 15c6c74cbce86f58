"""Lexicons, from each source of word knowledge."""
