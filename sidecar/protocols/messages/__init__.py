"""Anthropic's Messages API, with its server tools for search and fetch."""
