"""Asynchronous copies, and the mbarriers and groups by which threads wait for them.

A copy moves its data as it is issued, which is one of the orders that a GPU may take.
"""
