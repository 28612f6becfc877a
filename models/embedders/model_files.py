"""A model's files, from a folder or from one fixed revision on Hugging Face."""

import os
from pathlib import Path
from typing import NamedTuple

from ebbing.schemas import Misconfigured

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


class ModelFiles(NamedTuple):
    repository: str
    revision: str
    """Fixed, since other weights would not match the stored vectors."""
    setting: str
    """The variable that names a local copy."""

    def path(self, name: str, folder: Path | None) -> str:
        if folder:
            if not (folder / name).is_file():
                raise Misconfigured(f"{self.setting} must be a copy of {self.repository}, but has no {name}")
            return str(folder / name)
        import huggingface_hub

        try:  # A file of a fixed revision that is in the cache costs no request.
            return huggingface_hub.hf_hub_download(self.repository, name, revision=self.revision)
        except Exception as error:  # noqa: BLE001 - the hub, its HTTP client and the disk each have their own
            cause = error.__cause__ or error
            reason = f"{type(cause).__name__}: {cause}".partition("\n")[0][:150]
            raise Misconfigured(
                f"cannot download {self.repository} from huggingface.co ({reason}); "
                f"set {self.setting} to a copy of it"
            ) from None
