"""Row counts of the nested samples on which the default method searches a large table."""

# The first sample. Its selection only initializes the search on the next one.
PILOT_SAMPLE_SIZE = 2048
# The smallest sample on which a search may end, unless the table has fewer rows.
MIN_SAMPLE_SIZE = 32_768
# The largest sample, which bounds the time and memory of a search.
MAX_SAMPLE_SIZE = 2_000_000
# Groups and time blocks up to this size are drawn whole: the largest sample then has enough of them
# to end a search. Larger ones are each sampled, which keeps all of them.
MAX_UNIT_SIZE = MAX_SAMPLE_SIZE / MIN_SAMPLE_SIZE
# The mean number of rows in a time block.
TIME_BLOCK_ROWS = 16
