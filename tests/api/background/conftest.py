from tests.core.polling.conftest import checkpoint, no_watch_left, silent_port

__all__ = ["checkpoint", "no_watch_left", "silent_port"]
