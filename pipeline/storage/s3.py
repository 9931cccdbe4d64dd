"""A path on S3. Importing this needs the s3 extra."""

import s3fs  # noqa: F401
from upath.extensions import ProxyUPath


class StoredPath(ProxyUPath):
    __slots__ = ()

    def unlink(self, missing_ok: bool = False) -> None:
        """With a request of its own, because s3fs's `rm` deletes in bulk and discards the errors of single keys."""
        if not missing_ok and not self.exists():
            raise FileNotFoundError(str(self))
        self.fs.rm_file(self.path)
