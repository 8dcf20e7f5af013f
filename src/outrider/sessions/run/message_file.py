"""The user's message, which lies in the run's folder until the run ends. It is not redacted, so it is not stored."""

import os

import msgspec

from outrider.core.errors import StoreError
from outrider.core.runtime import Message
from outrider.host.files import read_if_there, write_whole
from outrider.host.paths import private_folder

_NAME = "message"


def write(run_folder: str, message: Message) -> None:
    write_whole(os.path.join(private_folder(run_folder), _NAME), msgspec.json.encode(message))


def read(run_folder: str) -> Message:
    data = read_if_there(os.path.join(run_folder, _NAME))
    if data is None:
        raise StoreError(f"The message of this run is gone from {run_folder}.", "Send it again.")
    return msgspec.json.decode(data, type=Message)
