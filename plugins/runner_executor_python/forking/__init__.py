"""A warm interpreter, from which each step is forked. It works on Linux only.

`child.py` imports this as a package of its own, perhaps under another Python. So its imports are
relative, and few: each adds to the cost of every fork.
"""
