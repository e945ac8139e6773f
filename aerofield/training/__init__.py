"""Packing imagery into shards, and the loop that trains on them."""
