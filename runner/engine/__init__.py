"""What happens inside one transaction. It is synchronous, and may be rolled back and run again.

Each function takes a `UnitOfWork`. What must happen outside the store is added to its `Effects`.
"""
