"""The sidecar's tools: their definitions, their arguments, and calls that a model writes as text. No I/O."""
