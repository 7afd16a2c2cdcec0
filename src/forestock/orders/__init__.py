"""How much to order: demand paths, lead times and open orders, joined into projected stock and its cost.

An order is chosen in these steps, each in a module of its own:

    reading      checks the user's files, and gives a `Position` (items.py): the terms, the stock and the open orders
    arrivals     draws when today's order, the later ones and the open ones arrive, in each of 512 samples
    projection   plays each sample's demand against the stock, without today's order
    costs        reads off that projection what an order of any size would cost
    policy       takes the cheapest order, or the smallest that meets the service level, that the item's terms allow
    shared       fills orders up to suppliers' minimums, and cuts them down to a budget
    figures      projects the stock with the chosen order, to say why

`simulation` holds the samples of a few items through these steps, and `planning` does them for all items.
An order's cycle runs from its arrival until the first later order arrives. Those are the periods that it answers for.
"""
