"""Pretrained weights from the Hugging Face hub, at one revision, and without long waits for a hub that is away."""

from concurrent.futures import Future
from pathlib import Path
from threading import Thread

FILES = ("config.json", "model.safetensors")
PATIENCE = 5  # seconds for the hub's first answer


def fetch(name: str, revision: str | None) -> Path:
    """The folder of a model's files in the local cache, which is named after their revision.

    Without a `revision`, it is the hub's latest or, if the hub does not give that, the last that was downloaded.
    """
    if revision and (folder := _cached(name, revision)):
        return folder
    try:
        return _download(name, _ask_revision(name, revision))
    except Exception:  # the hub's client and the network each have errors of their own
        if not revision and (folder := _last_cached(name)):
            return folder
        raise


def _ask_revision(name: str, revision: str | None) -> str:
    """One question, without the client's minute of retries. A thread asks it, since a name lookup has no timeout."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    answer: Future[str | None] = Future()

    def ask() -> None:
        try:
            url = hf_hub_url(name, FILES[0], revision=revision)
            answer.set_result(get_hf_file_metadata(url, timeout=PATIENCE).commit_hash)
        except Exception as error:
            answer.set_exception(error)

    Thread(target=ask, daemon=True).start()
    if commit := answer.result(PATIENCE):
        return commit
    raise ConnectionError("What answered is not the hub.")


def _download(name: str, revision: str) -> Path:
    """Files that are in the cache are not asked for."""
    from huggingface_hub import hf_hub_download

    paths = [hf_hub_download(name, file, revision=revision) for file in FILES]
    return Path(paths[0]).parent


def _cached(name: str, revision: str) -> Path | None:
    """The revision's folder, if it is whole."""
    from huggingface_hub import try_to_load_from_cache

    paths = [try_to_load_from_cache(name, file, revision=revision) for file in FILES]
    return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else None


def _last_cached(name: str) -> Path | None:
    from huggingface_hub import constants
    from huggingface_hub.file_download import repo_folder_name

    snapshots = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=name, repo_type="model"), "snapshots")
    whole = [folder for folder in snapshots.glob("*") if _cached(name, folder.name)]
    return max(whole, key=lambda folder: folder.stat().st_mtime, default=None)
