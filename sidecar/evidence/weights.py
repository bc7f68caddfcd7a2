"""The ranking's weights. `python -m evals.weights` takes each out in turn, and a weight that earns nothing goes."""

# BM25's own two.
K1 = 0.6
B = 0.5

# What a longer term counts for, beside a word's stem.
WHOLE_WORD = 0.4
COMPOUND = 0.7  # `work_mem`, `os.path` or `3.11` as a whole
WORD_PAIR = 0.3  # two of the query's words in a row

# A term above a passage counts as so many mentions in it.
TITLE_MENTIONS = 1.5
PATH_MENTIONS = 1.0
# A term in the passage's own heading adds this share of its weight, and more in a short heading.
OWN_HEADING = 0.5
HEADING_BREVITY = 0.5
HEADING_FADE = 0.1  # of that share is lost with each passage below the heading

# An answer often stands beside the words that were asked for, so a passage gets a share of its neighbour's score.
NEIGHBOUR = 0.7
BOUND_NEIGHBOUR = 0.9  # within one block, or after a colon
NEIGHBOUR_SECTION = 0.4  # across a heading
NEIGHBOUR_ADDED = 0.2  # of that share also counts where the passage's own score is higher
SECTION_OPENING = 0.1  # of its score is added for a section's first passage

# These are added to a score that is scaled to 0-1.
PAGE_OPENING = 0.2  # for a page's first passage. It fades over the next few
PAGE_MATCH = 0.6  # times the share of the query that its page holds anywhere, by the terms' weights
EXACT_SPELLING = 0.5  # where case or a dash matters, as in WHO or -z
NEW_TERMS = 0.6  # times its score, in which a term counts half as much for each better passage that holds it
NEW_NAMES = 0.3  # for names and numbers that no better passage has

# These are taken off it.
SNIPPET = 0.3  # where the page that it was cut from has been read
ECHO = 1.0  # in full where it only repeats the query's words, as a copy of a pasted log does
