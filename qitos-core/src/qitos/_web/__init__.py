"""Fetching and reading web pages, for the web tools and the text browser."""
