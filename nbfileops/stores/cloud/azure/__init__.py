"""Azure Blob Storage and Data Lake Storage, through the Blob REST API."""

from nbfileops.stores.cloud.azure.store import AzureStore

__all__ = ["AzureStore"]
