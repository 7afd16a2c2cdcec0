"""Jobs too large for memory: the series are cut into blocks, which threads or a Dask cluster work through."""
