"""Every option and setting. `%load_ext` imports this package, so it imports no pandas itself."""
