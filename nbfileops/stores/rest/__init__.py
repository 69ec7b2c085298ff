"""What S3, Azure and Google share: the client, the bucket base and uploads in parts."""
