"""The keeper: a small process that holds a node's commands, so that they outlive the node.

It is started often, and runs on while runner is upgraded, so it imports little, and early.
"""
