"""Inference for the table models of formats 1 to 5, which have no masked network.

It gives their stored runs the numbers that they had. Nothing here trains, and only loading such a
run imports this package.
"""
