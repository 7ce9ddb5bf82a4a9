"""What the values in a loaded project mean: scopes, parameters, secrets and password hashes."""
