"""Carries a model server's stream to the client: framing, text filters and the fast path."""
