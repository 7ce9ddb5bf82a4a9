"""The tables that hold all state, and the transactions that change them."""
