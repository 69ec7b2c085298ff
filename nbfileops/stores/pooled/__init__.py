"""Stores whose library blocks: their calls run on a pool of connections, a thread for each."""
