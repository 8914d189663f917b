"""Plain contracts, a module each. Nothing here imports another layer."""
