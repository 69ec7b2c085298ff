import pytest

from tests.stores.pooled.support import Client, run


@pytest.fixture
def client():
    made = []

    def make(url, **settings):
        made.append(Client(url, **settings))
        return made[-1]

    yield make
    for each in made:
        run(each.store.close())
