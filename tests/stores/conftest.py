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


@pytest.fixture
def own(place, client):
    return client(place.url, **place.rig.settings)


@pytest.fixture
def as_user(rigs, client):
    """A new place and its client, on a rig whose user names choose the server's quirks."""

    def make(rig, user):
        place = rigs(rig).place()
        return place, client(place.url.replace("tester@", f"{user}@"), **place.rig.settings)

    return make
