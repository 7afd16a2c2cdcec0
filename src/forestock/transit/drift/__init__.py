"""Times that change: new levels, drift, seasons and jams, and ranges that stay true through them.

The pace is the log of the factor by which shipments take longer than usual.
"""
