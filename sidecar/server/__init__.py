"""The request path's I/O: the middleware, the byte relay, and the driver that carries out the engine's commands."""
