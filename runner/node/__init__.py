"""What happens on the event loop. `node.py` wires the parts, and gives each what it uses."""
