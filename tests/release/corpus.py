"""The archives that QitOS 0.1.0 recorded. Their digests keep them from being made again."""

import hashlib
import tarfile
from pathlib import Path

DIGESTS = {
    "untouched": "ef5e08bacb6ff1010e9d433937558bae17d1a0b9de908349634efe7837e5b7f9",
    "stores": "1aedd16c10b9563869f818183df65d0398d8b136cea86861f2f1c8ed3c16961f",
    "touched": "ab947996aa4bec1fb2865ef76578b311a0efe3150c9fd04ed4ffdcca4560cb79",
}


def unpack(group, folder):
    archive = Path(__file__).with_name(f"{group}.tar.xz")
    assert hashlib.sha256(archive.read_bytes()).hexdigest() == DIGESTS[group], (
        f"{archive.name} is not the one that the release recorded. Restore it, and mend the code."
    )
    with tarfile.open(archive) as packed:
        packed.extractall(folder, filter="data")
    return folder
