"""Stable names that stand in for identifiers of patients, studies and files."""

import functools
import hashlib
import os
import re

# What anonymisers write in place of every patient's ID.
_PLACEHOLDER_ID = re.compile(r"[\W_0x]*|anon[a-z]*|unknown|none|null|n/?a|removed|redacted|patient|de-?identified")


def compute_short_hash(text: str) -> str:
    """Return the first 12 hexadecimal digits of the SHA-256 of `text`."""
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def compute_study_pseudonym(patient_id: str, study_uid: str) -> str:
    """Return the pseudonym of a DICOM study, or an empty string if `study_uid` is empty.

    Both identifiers are hashed, because some anonymisers give all patients one ID, and others all studies one UID.
    """
    return study_uid and f"study-{compute_short_hash(repr((patient_id, study_uid)))}"


def compute_frame_pseudonym(patient_id: str, frame_uid: str) -> str:
    """Return the pseudonym of a DICOM frame of reference, or an empty string if `frame_uid` is empty."""
    return frame_uid and f"frame-{compute_short_hash(repr((patient_id, frame_uid)))}"


@functools.cache
def compute_patient_pseudonym(patient_id: str) -> str:
    """Return the pseudonym of a patient ID, or an empty string for an ID that identifies nobody.

    Models and results are shared, and patient IDs are short enough to enumerate, so the hash is a slow one.
    Model files store these pseudonyms, so the definition must not change.
    """
    normalised_id = patient_id.strip().casefold()
    if _PLACEHOLDER_ID.fullmatch(normalised_id):
        return ""
    key = hashlib.scrypt(os.fsencode(normalised_id), salt=b"wholelung patient", n=2**12, r=8, p=1, dklen=8)
    return f"patient-{key.hex()}"
