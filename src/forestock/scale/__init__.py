"""Sales that are too large to hold at once, cut into partitions; and the threads or machines that work on them."""
