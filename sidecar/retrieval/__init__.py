"""Web search: limits, then the cache, then the provider pool, then the audit log. Start at `service.py`."""
