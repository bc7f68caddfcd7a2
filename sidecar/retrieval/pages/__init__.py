"""Page reading.

`reader` caches pages and decides how long a search waits. `fetch` gets one page: `download` follows its redirects over
the `routes` that are allowed, `workers` run `extract` on it, and the `scraper` is the last resort.

Nothing is imported here, because each worker process imports this package.
"""
