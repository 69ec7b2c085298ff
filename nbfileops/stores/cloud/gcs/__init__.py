"""Google Cloud Storage, through its JSON API."""

from nbfileops.stores.cloud.gcs.store import GcsStore

__all__ = ["GcsStore"]
