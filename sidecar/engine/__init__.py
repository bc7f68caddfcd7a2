"""What to do next for one request. No I/O."""
