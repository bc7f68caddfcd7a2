"""The request path: the middleware, the byte relay, and the round-trip loop with its fallback ladder."""
