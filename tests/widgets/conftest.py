import pytest

import nbfileops
from nbfileops.api.output import foreground
from tests.widgets.driver import Driver


@pytest.fixture
def open_panel():
    """Gives a driver for a new panel."""
    opened = []
    foreground.remember(None)

    def open_one(*location, settle=True, **options):
        opened.append(nbfileops.panel(*location, **options))
        driver = Driver(opened[-1])
        return driver.settle() if settle else driver

    yield open_one
    for panel in opened:
        panel.close()
