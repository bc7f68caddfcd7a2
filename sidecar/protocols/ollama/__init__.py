"""Ollama's own `/api/chat`: one JSON object a line, whole calls, and a last line with the counts."""
