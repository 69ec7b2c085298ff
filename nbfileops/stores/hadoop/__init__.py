"""HDFS, over its own protocol (native/) or REST (web/). Both build on store.py."""
