"""What to do next for one request. No I/O: results go in, commands come out, and `server/driver.py` carries them out.

A *round* is one request to the model server. A *lookup* is one search or page read. An *exchange* is one round's
lookups, with what the model said beside them. Start at `run.py`.
"""
