"""What every layer uses. It knows no store."""
