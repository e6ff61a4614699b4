"""A hash table that looks up a whole array of keys at once. A `dict` would need a Python object for each."""

import numpy as np

from irlower.sim.semantics.arrays import Array

_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)


class KeyTable:
    """Numbers 64-bit keys from 1, in insertion order. It uses open addressing with linear probing."""

    def __init__(self) -> None:
        self.count = 0
        self._keys = np.zeros(64, np.uint64)  # by index
        self._buckets = np.zeros(4 * len(self._keys), np.int32)  # an index, or 0 if empty

    def find_indices(self, keys: Array) -> Array:
        """Return the index of each of `keys`, or 0 if it is absent."""
        return self._buckets.take(self._find_buckets(keys.ravel())).astype(np.intp).reshape(keys.shape)

    def insert_keys(self, keys: Array) -> None:
        """`keys` must be distinct and absent."""
        start = first_unplaced = self.count + 1
        self.count += len(keys)
        if self.count >= len(self._keys):
            self._keys = np.resize(self._keys, 1 << self.count.bit_length())
            self._buckets, first_unplaced = np.zeros(4 * len(self._keys), np.int32), 1
        self._keys[start : self.count + 1] = keys
        indices: Array = np.arange(first_unplaced, self.count + 1)
        while len(indices):  # of the keys that probe to the same empty bucket, one takes it and the others retry
            buckets = self._find_buckets(self._keys[indices])
            self._buckets[buckets] = indices
            indices = indices[self._buckets[buckets] != indices]

    def _find_buckets(self, keys: Array) -> Array:
        """Return the bucket that holds each of `keys`, or else the empty bucket that ends its probe sequence."""
        bucket_mask = len(self._buckets) - 1
        buckets: Array = ((keys ^ keys >> 29) * _MULTIPLIER >> 64 - bucket_mask.bit_length()).view(np.int64)
        indices = self._buckets.take(buckets)
        colliding = np.flatnonzero((indices != 0) & (self._keys.take(indices) != keys))
        while len(colliding):
            buckets[colliding] = buckets[colliding] + 1 & bucket_mask
            indices = self._buckets[buckets[colliding]]
            colliding = colliding[(indices != 0) & (self._keys[indices] != keys[colliding])]
        return buckets
