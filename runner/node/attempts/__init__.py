"""Running the attempts that this node has claimed."""
