"""Fetching the files of a built-in data set."""

import os
from concurrent.futures import Future
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from threading import Thread
from urllib.request import urlopen

from filelock import FileLock
from rich.console import Console
from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

from fedqv.data.source import one_line
from fedqv.errors import DataError, require

_CONNECT_SECONDS = 8.0
_STALL_SECONDS = 30.0


def download(dataset: str, base_url: str, names: list[str], folder: Path) -> None:
    """Fetch these files into the folder. Each appears whole or not at all; its reader then checks the content."""
    mirror = os.environ.get("FEDQV_MIRROR", "").strip()

    def failure(cause: str) -> DataError:
        missing = ", ".join(name for name in names if not (folder / name).is_file())
        return DataError(
            f"{dataset} is missing and {cause}; put {missing} from {base_url}/ in {folder}, "
            "or set data.root to a folder that has the data"
        )

    if mirror.lower() == "off":
        raise failure("FEDQV_MIRROR=off forbids downloads")
    require(
        not mirror or mirror.startswith(("http://", "https://")),
        f"FEDQV_MIRROR must be off or a URL that starts with http:// or https://, not {mirror!r}",
    )
    origin = f"{mirror.rstrip('/')}/{dataset}" if mirror else base_url
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".download.lock").acquire()
    except OSError as error:
        raise failure(f"its folder cannot be written ({error.strerror})") from error
    with lock:
        for name in names:
            try:
                if not (folder / name).is_file():
                    _fetch(f"{origin}/{name}", folder / name)
            except (OSError, HTTPException, ValueError) as error:
                raise failure(f"the download from {origin} failed ({one_line(error)})") from error


def _fetch(url: str, target: Path) -> None:
    partial = target.with_name(f".{target.name}.part")
    columns = (*Progress.get_default_columns(), DownloadColumn(), TransferSpeedColumn())
    try:
        with (
            _connect(url) as response,
            partial.open("wb") as file,
            Progress(*columns, console=Console(stderr=True)) as progress,
        ):
            expected = response.length
            task = progress.add_task(target.name, total=expected)
            while block := response.read(2**16):
                progress.advance(task, file.write(block))
            if expected is not None and file.tell() != expected:
                raise ConnectionError(f"{target.name} ended after {file.tell()} of {expected} bytes")
            if response.headers.get_content_type() == "text/html":
                raise ConnectionError(f"a web page came in place of {target.name}")
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _connect(url: str) -> HTTPResponse:
    """Open the URL within a deadline. A socket's timeout covers neither the name lookup nor trying many addresses."""
    answer: Future[HTTPResponse] = Future()

    def connect() -> None:
        try:
            answer.set_result(urlopen(url, timeout=_STALL_SECONDS))
        except Exception as error:
            answer.set_exception(error)

    Thread(target=connect, daemon=True).start()
    try:
        return answer.result(_CONNECT_SECONDS)
    except TimeoutError:
        raise TimeoutError(f"no answer within {_CONNECT_SECONDS:g} s") from None
