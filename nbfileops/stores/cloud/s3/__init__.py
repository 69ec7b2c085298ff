"""Amazon S3 and the servers that speak its protocol."""

from nbfileops.stores.cloud.s3.store import S3Store as S3Store
