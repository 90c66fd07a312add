"""What identifies a cached kernel: the package's sources, and its compile-time constants."""

import hashlib
from pathlib import Path


def compute_source_digest() -> bytes:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


SOURCE_DIGEST_AT_IMPORT = compute_source_digest()


class Static:
    """Base of immutable records that a kernel is specialized for. Formulas get them unchanged."""

    def compute_fingerprint(self) -> str:
        """Text that differs whenever the generated code may differ."""
        return repr(self)
