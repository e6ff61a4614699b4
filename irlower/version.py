"""The version, in its own module so that the build can read it without importing irlower."""

VERSION = "0.1.0"
