"""The names in `Entry.attributes`: what an object has besides its bytes, type and metadata.

Messages show them as they are. A value means something only to the kind of store that gave it,
except that of a header.
"""

from collections.abc import Mapping

HEADERS = ("Cache-Control", "Content-Disposition", "Content-Language")
EXPIRES = "Expires"
TAGS = "tags"
ACL = "ACL"
KMS_KEY = "KMS key"  # On Azure, the encryption scope.
CUSTOMER_KEY = "customer key"
OBJECT_LOCK = "object lock"

# A reply says only that a file has these. They are copied by requests of their own.
SEPARATE = (TAGS, ACL)


def present(values: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value}
