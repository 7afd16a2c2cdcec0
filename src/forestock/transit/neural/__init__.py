"""GMDNet and its neural rivals. `net.py` holds what is stored, and needs no torch until a network runs."""
