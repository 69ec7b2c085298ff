import hashlib
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from nbfileops.core import engine
from nbfileops.core.files.digests import BATCH, ON_LOOP, Digest


@settings(max_examples=30)
@given(st.lists(st.sampled_from([0, 1, ON_LOOP, ON_LOOP + 1, BATCH - 1, BATCH]), max_size=6))
def test_any_chunks_give_the_digest_of_the_whole(sizes):
    draw = random.Random(0)
    chunks = [draw.randbytes(size) for size in sizes]

    async def digest():
        running = Digest("md5")
        for chunk in chunks:
            await running.add(chunk)
        return await running.hex()

    assert engine.run(digest()) == hashlib.md5(b"".join(chunks)).hexdigest()
