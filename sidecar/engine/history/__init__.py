"""Gives a follow-up request the results of the conversation's earlier requests."""
