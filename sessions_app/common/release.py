"""Which release this is. A package's metadata can be older than the checkout that it was installed from."""

VERSION = "0.2.0"
