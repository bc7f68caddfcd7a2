"""Page reading: `reader` caches and waits, `download` fetches past the guard, and `workers` run `extract`.

Nothing is imported here, because each worker process imports this package.
"""
