"""Show a model in Netron."""

import contextlib
import logging
import os
import re
import tempfile
from collections.abc import Iterator

from chef import files
from chef.errors import ChefError
from chef.model import Model
from chef.storage import save

_LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def serving(model: Model, port: int = 0) -> Iterator[str]:
    """Serve Netron with this model to this machine only, and give its address."""
    try:
        import netron
    except ImportError:
        raise ChefError("viewing needs Netron installed: pip install netron") from None
    # Netron serves every file beside the model and puts the model's name into its page as it
    # is, so it gets a folder of its own and a plain name.
    stem = files.stem(model.origin.file or "model")
    name = re.sub(r"[^A-Za-z0-9_-]", "_", stem)[:80]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = os.path.join(folder, f"{name}.{model.format or 'tflite'}")
        save(model, path)
        logging.getLogger("netron").setLevel(logging.WARNING)
        try:
            address = netron.start(path, address=(_LOOPBACK, port), browse=False)
        except OSError as error:
            raise ChefError(f"cannot serve on port {port}: {error.strerror}") from None
        try:
            yield f"http://{address[0]}:{address[1]}"
        finally:
            netron.stop(address)
