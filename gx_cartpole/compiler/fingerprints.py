"""A cached kernel is identified by the package's sources and its compile-time constants."""

import hashlib
from pathlib import Path


def compute_source_digest() -> bytes:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


SOURCE_DIGEST_AT_IMPORT = compute_source_digest()


class Static:
    """Kernels are specialized for these immutable records. Formulas get them unchanged."""

    def compute_fingerprint(self) -> str:
        """Return text that differs whenever the generated code may differ."""
        return repr(self)
