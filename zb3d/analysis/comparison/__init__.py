"""Measurements that compare a map between regions."""
