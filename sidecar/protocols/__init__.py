"""The four model APIs. Each has a `request`, a `decoder` for replies and an `encoder` for answers. No I/O."""
