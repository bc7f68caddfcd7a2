"""Finds the citation marks in an answer, and turns them into links to its sources. No I/O."""
