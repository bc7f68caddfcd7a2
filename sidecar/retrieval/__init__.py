"""Runs lookups: `retriever.py` stands over `search/`, `pages/` and `privacy/`."""
