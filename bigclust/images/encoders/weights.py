"""Finding a network's weights: on the Hugging Face hub, pinned by digest, or in a folder."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from bigclust.errors import InputError

WEIGHTS_FILE = "model.safetensors"  # Unlike PyTorch's own files, these hold no code.


@dataclass(frozen=True)
class Published:
    repository: str
    revision: str
    sha256: str

    def fetch(self, name: str) -> Path:
        """From the hub's cache on this machine, to which it is downloaded the first time."""
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(self.repository, WEIGHTS_FILE, revision=self.revision))
        except Exception as error:  # The client raises its own errors, and those of its HTTP library.
            raise InputError(
                f"Cannot fetch the weights of {name} ({type(error).__name__}). On a machine with a network, "
                f"download https://huggingface.co/{self.repository}/resolve/{self.revision}/{WEIGHTS_FILE}, "
                f"copy it into a folder here as {WEIGHTS_FILE}, and give that folder to --encoder."
            ) from None
        if digest_of(path) != self.sha256:
            raise InputError(
                f"{path.resolve()} is not the published file of {name}. Delete it, and try again."
            )
        return path


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
