"""From a query to its results: the providers, and the pool that chooses among them."""
