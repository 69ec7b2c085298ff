"""S3, Azure and Google. They share one client and one bucket store, and supply what differs."""
