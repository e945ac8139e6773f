"""Writing files safely: :class:`Outputs` for what users get, :func:`atomic_write` for the rest."""

from aerofield.files.names import as_unicode, unique_stems
from aerofield.files.outputs import KEPT_FOLDER, Outputs
from aerofield.files.signatures import digest, file_signature
from aerofield.files.staging import atomic_write, staging_dir

__all__ = [
    "KEPT_FOLDER",
    "Outputs",
    "as_unicode",
    "atomic_write",
    "digest",
    "file_signature",
    "staging_dir",
    "unique_stems",
]
