"""What several plugins share, beyond the contract itself."""
