"""What people wait for: the time from a question to the model's prompt, with real pages and real-like delays."""
