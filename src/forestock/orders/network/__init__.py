"""Warehouses and their stores. A warehouse is an item like any other, whose demand is what its stores will draw.

    tree        who draws on whom, and the terms on which each item asks
    reach       how far ahead each layer of a tree must look
    lots        the oldest stock leaves first, and what it has left of its life
    claims      what each further unit is worth to a store, and how a shortage is shared by that
    stores      the stores of a few warehouses, with their joint paths of demand
    hold_back   what a warehouse keeps for later order days
    draws       plays the stores' later orders, which gives the warehouse its paths of demand
    warehouse   its stock on those paths; a shortage costs it only what its stores cannot bear
    planning    asks from the stores upwards, and ships from the top downwards

Here a store is whatever draws on a warehouse, even if it is a warehouse itself.
"""
