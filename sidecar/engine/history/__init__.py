"""Gives a follow-up request the results of the conversation's earlier requests.

`cache` keeps them under the digests of `keys`, `replay` joins them with what the client sent back, and `edits` makes
their sources fit the present request.
"""
