"""From documents to the text that the model reads: passages, ranking, packing and numbered sources. No I/O."""
