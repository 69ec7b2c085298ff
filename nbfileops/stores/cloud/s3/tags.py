"""Reads and writes an object's tags."""

from collections.abc import Mapping
from urllib.parse import parse_qsl, quote, urlencode
from xml.sax.saxutils import escape

from nbfileops.stores.cloud.s3.additional_kwargs import TAGGING
from nbfileops.stores.cloud.s3.bucket import XML, XMLNS, Body, Bucket, S3Request


async def for_copy(source: Bucket, key: str, target: Bucket) -> dict[str, str]:
    """The source's tags, and those that the target's settings give to each new object."""
    found = await source.fetch(S3Request("GET", key, {"tagging": ""}), "Tagging")
    own = {tag.findtext("Key", ""): tag.findtext("Value", "") for tag in found.iter("Tag")}
    given = target.settings.write_headers.get(TAGGING, "")
    return own | dict(parse_qsl(given, keep_blank_values=True))


def as_header(tags: Mapping[str, str]) -> dict[str, str]:
    return {TAGGING: urlencode(tags, quote_via=quote)} if tags else {}


async def put(bucket: Bucket, key: str, tags: Mapping[str, str]) -> None:
    pairs = "".join(
        f"<Tag><Key>{escape(name)}</Key><Value>{escape(value)}</Value></Tag>"
        for name, value in tags.items()
    )
    body = Body.of([f'<Tagging xmlns="{XMLNS}"><TagSet>{pairs}</TagSet></Tagging>'.encode()])
    await bucket.call(S3Request("PUT", key, {"tagging": ""}, XML, body, repeatable=True))
