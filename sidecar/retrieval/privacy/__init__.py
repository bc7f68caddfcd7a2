"""Keeps secrets out of queries and the audit log."""
