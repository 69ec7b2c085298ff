"""What a command shows and returns: progress, notices, live views and frames."""
