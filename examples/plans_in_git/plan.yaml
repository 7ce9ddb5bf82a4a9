chains:
  - chain_path: chains/*.yaml
