"""The one pipeline: read, clean, fit, forecast, override, plan and write, over partitions of the series.

Every job calls these stages. A small job is the case of one partition, which is held in memory.
"""
