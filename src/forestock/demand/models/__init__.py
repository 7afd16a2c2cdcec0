"""The default model, which `blend.py` puts together, and the pieces that other models share with it."""
