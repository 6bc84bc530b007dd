"""Showing results: the HTML page, its charts, and verdicts in words."""
