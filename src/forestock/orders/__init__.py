"""How much to order: demand paths, lead times and open orders, joined into projected stock and its cost."""
